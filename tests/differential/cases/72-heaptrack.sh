# shellcheck shell=bash
# heaptrack, which counts every allocation and leak of its program.

prepare() { build_workload gcc; }

main() {
  busy_under_run workload Burn
  record_script <<<'heaptrack -o profile ./workload alone'
  prints 'leaked allocations'
}
