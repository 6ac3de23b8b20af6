# shellcheck shell=bash
# PRoot, which traces its programs, filters their calls and loads them itself.

prepare() { build_workload gcc; }

main() {
  busy_under_run '*' Burn
  outside_only
  # shellcheck disable=SC2016 # The inner shell expands it.
  record_script <<<'proot -0 -b "$PWD:/mnt" -w /mnt sh -c "id -u; ./workload"'
  prints 'child: 0x700'
}
