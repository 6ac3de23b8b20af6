# shellcheck shell=bash
# memcheck, for which any block that is left at the end is an error.
# Tags: quick

prepare() { build_workload gcc; }

main() {
  busy 'memcheck*'
  outside_only
  record valgrind -q --vgdb=no --leak-check=full --error-exitcode=9 ./workload
  prints 'child: 0x700'
}
