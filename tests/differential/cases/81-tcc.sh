# shellcheck shell=bash
# tcc, which links a program in memory with dlsym, and reports its crash from a handler.

main() {
  busy tcc
  # shellcheck disable=SC2034 # `finish` reads it.
  expected_status=255
  record tcc -g -bt -run "$PROGRAMS/workload.c" crash
  normalize 's/0x[0-9a-f]{6,}/ADDRESS/g'
  prints 'invalid memory access'
}
