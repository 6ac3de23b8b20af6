# shellcheck shell=bash
# make -j with GCC: a jobserver in inherited descriptors, and many short processes.

main() {
  busy_under_run cc1 'toplev::main*'
  record_launcher make -s -j3 -f /dev/fd/3 result/{1..8}.o <<'TEXT'
result/%.o: ; gcc -O2 -c -o $@ $(PROGRAMS)/workload.c
TEXT
  test -s result/6.o
}
