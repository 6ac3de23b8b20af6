# shellcheck shell=bash
# Tight limits on address space, data, stack, processes, file size, descriptors and pending signals.
# Tags: quick

prepare() { build_workload gcc; }

main() {
  busy_under_run workload Burn
  outside_only
  # A user namespace has a count of pending signals of its own.
  record_script <<'TEXT'
(ulimit -v 40000 && exec ./workload)
(ulimit -d 1000 -s 64 -n 4 && exec ./workload alone)
(ulimit -u 1 -f 1 && exec ./workload alone)
unshare --user bash -c 'ulimit -i 4 && exec ./workload queue'
TEXT
  prints 'queued: '
}
