# shellcheck shell=bash
# strace, which shows each signal that its program gets.

prepare() { build_workload gcc; }

main() {
  busy_under_run workload Burn
  outside_only
  record_script <<'TEXT'
strace -o result/trace -e trace=write,exit_group ./workload
TEXT
  sed -E -i 's/(si_pid|si_[us]time)=[0-9]+( \/\*[^*]*\*\/)?/\1=N/g' result/trace
  grep -q SIGUSR1 result/trace
}
