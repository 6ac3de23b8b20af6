# shellcheck shell=bash
# A static program.

prepare() { build_workload gcc -static; }

main() {
  busy workload Burn
  outside_only
  record ./workload
  prints 'child: 0x700'
}
