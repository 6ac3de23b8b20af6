# shellcheck shell=bash
# A program built for gprof, which profiles itself with SIGPROF.

prepare() { build_workload gcc -pg; }

main() {
  busy workload Burn
  record ./workload alone
  gprof -b -p workload gmon.out | awk '$NF == "Burn" && $1 > 50 { print $NF, $4 }' | grep 'Burn 1'
}
