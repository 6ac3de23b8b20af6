# shellcheck shell=bash
# gdb, which reports every thread and stops at most signals of the program that it runs.

prepare() { build_workload gcc; }

main() {
  busy gdb
  record gdb -nx -batch -iex 'set debuginfod enabled off' \
    -ex 'python for line in open("gate").readlines(): gdb.execute(line)' ./workload <<'TEXT'
handle SIGUSR1 nostop print pass
break Burn
run alone
backtrace -frame-info short-location
delete
continue
python sum(range(20000000))
TEXT
  normalize 's/process [0-9]+/process N/; s/0x[0-9a-f]{6,}/ADDRESS/g'
  prints 'exited normally'
}
