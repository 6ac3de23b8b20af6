# shellcheck shell=bash
# MemorySanitizer, for which memory written by other libraries is uninitialized.

prepare() { build_workload clang -fsanitize=memory; }

main() {
  busy workload Burn
  outside_only
  record ./workload
  prints 'child: 0x700'
}
