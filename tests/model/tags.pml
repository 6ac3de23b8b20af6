/* One thread defines a constant and tags it, another relies on the tag, and the daemon meets the
 * second one's event first. See Writer::DefineUnlessTagged and Drainer::SearchForDefinitions. */
#include "arm.inc"

bool definition, definition_committed, tag, event_committed;
byte a, b, d; /* The accesses that are done. */

active proctype Definer() {
  do
  STEP(a, 0, 0, definition = true)
  /* The commit and the store of the tag release. */
  STEP(a, 1, BIT(0), definition_committed = true)
  STEP(a, 2, ORDER(1, ALL_BEFORE(2)), tag = true)
  UNTIL(a, 3)
  od
}

active proctype User() {
  bool is_tagged;
  do
  STEP(b, 0, 0, is_tagged = tag)
  STEP(b, 1, BIT(0), event_committed = is_tagged)
  UNTIL(b, 2)
  od
}

active proctype Daemon() {
  bool has_event, has_commit, has_definition;
  do
  /* Each load of `committed` acquires. */
  STEP(d, 0, 0, has_event = event_committed)
  STEP(d, 1, ORDER(2, BIT(0)), has_commit = definition_committed)
  STEP(d, 2, ORDER(3, BIT(1)), has_definition = definition)
  UNTIL(d, 3)
  od;
  assert(!has_event || (has_commit && has_definition))
}
