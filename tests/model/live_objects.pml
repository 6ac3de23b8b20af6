/* The agent gives an entry to another object, while the daemon copies it. An entry is two words
 * here. See LiveObject::Fill, and CopyEntries in the daemon. */
#include "arm.inc"

byte version = 1, object = 1, weight = 1; /* An even version stands for a free entry. */
byte w, d;                                /* The accesses that are done. */

active proctype Agent() {
  do
  STEP(w, 0, 0, version = 2)
  /* A fence follows the first store of the version, and the second releases. */
  STEP(w, 1, ORDER(1, BIT(0)), object = 3)
  STEP(w, 2, ORDER(1, BIT(0)), weight = 3)
  STEP(w, 3, BIT(0) | ORDER(2, ALL_BEFORE(3)), version = 3)
  UNTIL(w, 4)
  od
}

active proctype Daemon() {
  byte before, object_copy, weight_copy, after;
  do
  /* The first load of the version acquires, and a fence comes before the second. */
  STEP(d, 0, 0, before = version)
  STEP(d, 1, ORDER(3, BIT(0)), object_copy = object)
  STEP(d, 2, ORDER(3, BIT(0)), weight_copy = weight)
  STEP(d, 3, BIT(0) | ORDER(4, ALL_BEFORE(3)), after = version)
  UNTIL(d, 4)
  od;
  assert(before % 2 == 0 || before != after || (object_copy == before && weight_copy == before))
}
