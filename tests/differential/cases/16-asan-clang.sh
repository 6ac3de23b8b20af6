# shellcheck shell=bash
# Clang's AddressSanitizer, which is linked into the program, from a script that sets its options.

prepare() { build_workload clang -fsanitize=address; }

main() {
  busy workload Burn
  outside_only
  record sh -c 'ASAN_OPTIONS=abort_on_error=0 exec ./workload'
  prints 'child: 0x700'
}
