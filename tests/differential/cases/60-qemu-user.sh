# shellcheck shell=bash
# QEMU's user mode, which takes every signal for its guest and passes LD_PRELOAD on to it.

prepare() { build_workload gcc; }

main() {
  busy qemu-x86_64
  outside_only
  record qemu-x86_64 ./workload
  prints 'child: 0x700'
}
