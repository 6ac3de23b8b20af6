# shellcheck shell=bash
# LeakSanitizer, which stops every thread with ptrace at the end.

prepare() { build_workload gcc -fsanitize=leak; }

main() {
  busy workload Burn
  outside_only
  record ./workload
  prints 'child: 0x700'
}
