# shellcheck shell=bash
# bubblewrap with every namespace, which the kernel grants only to a process with one thread.

prepare() { build_workload gcc; }

main() {
  busy_under_run workload
  record_script <<'TEXT'
rm gate
bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev ./workload
TEXT
  prints 'signals: 1'
}
