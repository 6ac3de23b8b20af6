# shellcheck shell=bash
# bubblewrap with a root that has neither Tailfin's library, nor its socket, nor /proc.

prepare() { build_workload gcc; }

main() {
  busy_under_run workload
  outside_only
  record_script <<'TEXT'
bwrap --unshare-all --ro-bind /usr/lib/x86_64-linux-gnu /usr/lib/x86_64-linux-gnu \
  --symlink usr/lib /lib --ro-bind /lib64 /lib64 --ro-bind workload /workload /workload
TEXT
  prints 'signals: 1'
}
