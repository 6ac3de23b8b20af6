# shellcheck shell=bash
# bubblewrap with a filter that is in force before the program's loader runs, and that kills.
# Tags: quick

prepare() {
  build_workload gcc
  gcc -o allow_list "$PROGRAMS/allow_list.c"
  ./allow_list >filter
}

main() {
  busy_under_run workload
  outside_only
  record_script <<'TEXT'
rm gate
bwrap --unshare-user --ro-bind / / --seccomp 5 ./workload 5<filter
TEXT
  prints 'signals: 1'
}
