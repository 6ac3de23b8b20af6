# shellcheck shell=bash
# BusyBox, which runs applets without an exec, and starts daemons with vfork.

main() {
  busy busybox
  record busybox sh gate <<'TEXT'
i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done
seq 5 | busybox xargs -n 2 echo
busybox timeout 0.1 sleep 30; echo "timeout: $?"
busybox setsid busybox awk 'BEGIN { system("echo child") }'
TEXT
  prints '^child$'
}
