# shellcheck shell=bash
# jemalloc, preloaded, with background threads that it starts from inside malloc.

prepare() { build_workload gcc; }

main() {
  busy workload Burn
  busy workload Work
  # shellcheck disable=SC2016 # The inner shell expands it.
  record bash -c 'LD_PRELOAD="libjemalloc.so.2 $LD_PRELOAD" MALLOC_CONF=background_thread:true \
    exec ./workload'
  prints 'child: 0x700'
}
