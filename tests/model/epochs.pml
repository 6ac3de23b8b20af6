/* A write, while the daemon advances the epoch and takes back the block, which another thread then
 * fills. See agent/core/lane.hpp and daemon/ingest/epochs.cpp. In TailfinEventStream.java a
 * storeFence before a plain store is the release, and opaque accesses keep the program's order. */
#include "arm.inc"

byte epoch, busy, committed, record;
bool is_free;
byte w, d, n; /* The accesses that are done. */

active proctype Writer() {
  byte seen;
  do
  STEP(w, 0, 0, busy = 1)
  STEP(w, 1, 0, seen = epoch)
  STEP(w, 2, BIT(1), assert(seen == 1 || !is_free); record = (seen == 0 -> 1 : record))
  /* Lane::Commit and Lane::End release. */
  STEP(w, 3, BIT(1) | ORDER(1, ALL_BEFORE(3)), committed = (seen == 0))
  STEP(w, 4, BIT(0) | ORDER(2, ALL_BEFORE(4)), busy = 2)
  UNTIL(w, 5)
  od
}

active proctype Daemon() {
  byte seen_busy, seen_commit, copy;
  do
  STEP(d, 0, 0, epoch = 1)
  /* membarrier interrupts the writer. */
  :: d_step { d == BIT(0) && (IS_BETWEEN_INSTRUCTIONS(w) || ORDER(3, 1) == 0) -> d = d | BIT(1) }
  STEP(d, 2, BIT(1), seen_busy = busy)
  /* The loads of the busy count and of `committed` acquire, and SharedMemory::Free releases. */
  STEP(d, 3, BIT(1) | ORDER(4, BIT(2)), seen_commit = committed)
  STEP(d, 4, BIT(1) | ORDER(5, BIT(3)), copy = record)
  STEP(d, 5, BIT(2) | BIT(3) | ORDER(6, BIT(4)), is_free = seen_busy != 1)
  UNTIL(d, 6)
  od;
  assert(!seen_commit || copy == 1);
  w == ALL_BEFORE(5) -> assert(!is_free || seen_commit == committed)
}

active proctype NextWriter() {
  bool has_claimed;
  do
  STEP(n, 0, 0, has_claimed = is_free)
  STEP(n, 1, BIT(0), record = (has_claimed -> 2 : record))
  UNTIL(n, 2)
  od
}
