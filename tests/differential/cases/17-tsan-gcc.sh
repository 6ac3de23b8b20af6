# shellcheck shell=bash
# GCC's ThreadSanitizer, which defers signals and takes over thread creation.

prepare() { build_workload gcc -fsanitize=thread; }

main() {
  busy workload Burn
  outside_only
  record ./workload
  prints 'child: 0x700'
}
