# shellcheck shell=bash
# ltrace, which sets breakpoints in its program and shows its signals.

prepare() { build_workload gcc -Wl,-z,lazy; }

main() {
  busy_under_run workload Burn
  outside_only
  record_launcher ltrace -F /dev/fd/3 -o result/trace -e raise@MAIN ./workload alone <<<'int raise(int);'
  sed -E -i 's/0x[0-9a-f]+/ADDRESS/g' result/trace
  grep -q 'raise(10' result/trace
}
