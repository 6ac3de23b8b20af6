# shellcheck shell=bash
# tcmalloc, preloaded, with its check for leaks and its profiler.

prepare() { build_workload gcc; }

main() {
  busy workload Burn
  # shellcheck disable=SC2016 # The inner shell expands it.
  record bash -c 'LD_PRELOAD="$LD_PRELOAD libtcmalloc_and_profiler.so.4" HEAPCHECK=normal \
    CPUPROFILE=profile exec ./workload alone'
  normalize 's/(interrupts.evictions.bytes =) .*/\1 N/; s/found [0-9]+ reachable .* of [0-9]+ bytes/found N/'
  prints 'No leaks found'
}
