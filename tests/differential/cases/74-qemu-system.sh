# shellcheck shell=bash
# QEMU with its sandbox, a filter for all threads. The guest is a boot sector that counts and leaves.

prepare() {
  as --32 -o boot.o <<'TEXT'
.code16
  mov $100000000, %ecx
1: dec %ecx
  jnz 1b
  mov $3, %al
  out %al, $0xf4
.org 510
.word 0xaa55
TEXT
  objcopy -O binary -j .text boot.o boot.img
}

main() {
  busy 'qemu-system*'
  outside_only
  # shellcheck disable=SC2034 # `finish` reads it.
  expected_status=7
  record qemu-system-x86_64 -readconfig gate -nodefaults -display none -accel tcg -m 16 \
    -sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny \
    -device isa-debug-exit,iobase=0xf4 -drive file=boot.img,format=raw <<<'# Nothing more.'
}
