/* A thread pops a call and pushes another in its place, while the daemon copies it. A frame is two
 * words here. See TryPushCall in agent/core/calls.hpp, and CopyStack in the daemon. */
#include "arm.inc"

byte depth = 1, start = 1, method = 1;
byte w, d; /* The accesses that are done. */

active proctype Thread() {
  do
  STEP(w, 0, 0, depth = 0)
  /* A fence comes before the push, and the store of the depth releases. */
  STEP(w, 1, ORDER(1, BIT(0)), start = 2)
  STEP(w, 2, ORDER(1, BIT(0)), method = 2)
  STEP(w, 3, BIT(0) | ORDER(2, ALL_BEFORE(3)), depth = 1)
  UNTIL(w, 4)
  od
}

active proctype Daemon() {
  byte start_copy, method_copy, seen_depth, start_now, method_now;
  do
  STEP(d, 0, 0, start_copy = start)
  STEP(d, 1, 0, method_copy = method)
  /* A fence comes after the copy, and the load of the depth acquires. */
  STEP(d, 2, ORDER(3, ALL_BEFORE(2)), seen_depth = depth)
  STEP(d, 3, BIT(0) | ORDER(4, BIT(2)), start_now = start)
  STEP(d, 4, BIT(1) | ORDER(4, BIT(2)), method_now = method)
  UNTIL(d, 5)
  od;
  assert(seen_depth == 0 || start_copy != start_now || method_copy != method_now ||
         start_copy == method_copy)
}
