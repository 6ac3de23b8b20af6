# shellcheck shell=bash
# bubblewrap with every namespace, which the kernel grants only to a process with one thread.

prepare() { build_workload gcc; }

main() {
  busy_under_run workload Burn
  record_launcher bwrap --args 3 --ro-bind / / --proc /proc --dev /dev ./workload \
    < <(printf '%s\0' --unshare-all)
  prints 'signals: 1'
}
