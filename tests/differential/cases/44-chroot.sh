# shellcheck shell=bash
# chroot into a folder that has only the program and its libc.

prepare() {
  build_workload gcc
  mkdir root
  ldd workload | grep -o '/[^ ]*' | xargs cp --parents -t root workload
}

main() {
  busy_under_run workload Burn
  outside_only
  record_script <<'TEXT'
if ((EUID == 0)); then chroot root /workload; else unshare --map-root-user chroot root /workload; fi
TEXT
  prints 'signals: 1'
}
