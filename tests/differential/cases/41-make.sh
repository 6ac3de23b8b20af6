# shellcheck shell=bash
# make -j with GCC: a jobserver in inherited descriptors, and many short processes.

main() {
  busy_under_run cc1
  record_script <<'TEXT'
rm gate
printf 'result/%%.o:\n\tgcc -O2 -D_FILE_OFFSET_BITS=64 -c -o $@ $(PROGRAMS)/workload.c\n' >Makefile
make -s -j3 result/{1..6}.o
TEXT
  test -s result/6.o
}
