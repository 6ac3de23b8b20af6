# shellcheck shell=bash
# A program with another libc, whose loader also obeys LD_PRELOAD.

prepare() { build_workload musl-gcc; }

main() {
  busy workload Burn
  outside_only
  record ./workload
  prints 'child: 0x700'
}
