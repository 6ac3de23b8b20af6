# shellcheck shell=bash
# bubblewrap with a filter that is in force before the program's loader runs, and that kills.
# Tags: quick

prepare() {
  build_workload gcc
  gcc -o allow_list "$PROGRAMS/allow_list.c"
  ./allow_list >filter
}

main() {
  busy_under_run workload Burn
  outside_only
  record_launcher bwrap --unshare-user --ro-bind / / --seccomp 3 ./workload <filter
  prints 'signals: 1'
}
