# shellcheck shell=bash
# bubblewrap with a root that has neither Tailfin's library, nor its socket, nor /proc.

prepare() { build_workload gcc; }

main() {
  busy_under_run workload Burn
  outside_only
  libraries=/usr/lib/x86_64-linux-gnu
  record_launcher bwrap --args 3 --ro-bind "$libraries" "$libraries" --symlink usr/lib /lib \
    --ro-bind /lib64 /lib64 --ro-bind workload /workload /workload < <(printf '%s\0' --unshare-all)
  prints 'signals: 1'
}
