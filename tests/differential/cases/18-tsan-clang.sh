# shellcheck shell=bash
# Clang's ThreadSanitizer.

prepare() { build_workload clang -fsanitize=thread; }

main() {
  busy workload Burn
  outside_only
  record ./workload
  prints 'child: 0x700'
}
