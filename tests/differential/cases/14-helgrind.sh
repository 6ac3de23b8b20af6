# shellcheck shell=bash
# helgrind, which takes atomics for races.

prepare() { build_workload gcc; }

main() {
  busy 'helgrind*'
  outside_only
  record valgrind -q --vgdb=no --tool=helgrind --error-exitcode=9 ./workload
  prints 'child: 0x700'
}
