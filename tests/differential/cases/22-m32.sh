# shellcheck shell=bash
# A 32-bit program, whose loader cannot take a 64-bit library.
# Tags: quick

prepare() { build_workload gcc -m32 -idirafter /usr/include/x86_64-linux-gnu; }

main() {
  busy workload Burn
  outside_only
  record ./workload
  prints 'child: 0x700'
}
