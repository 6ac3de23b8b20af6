# shellcheck shell=bash
# GCC's AddressSanitizer, which must be the first library, from a script that sets its options.
# Tags: quick

prepare() { build_workload gcc -fsanitize=address; }

main() {
  busy workload Burn
  outside_only
  record sh -c 'ASAN_OPTIONS=abort_on_error=0 exec ./workload'
  prints 'child: 0x700'
}
