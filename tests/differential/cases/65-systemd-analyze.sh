# shellcheck shell=bash
# systemd-analyze, which closes descriptors wholesale and renames its forked children.

prepare() { printf '[Service]\nExecStart=/bin/true\nSystemCallFilter=@system-service\n' >test.service; }

main() {
  busy_under_run systemd-analyze
  record_script <<'TEXT'
systemd-analyze calendar --base-time=2020-01-01 --iterations=20000 'Mon 10:00' 'Tue 10:00' | wc -l
XDG_RUNTIME_DIR=$TMPDIR systemd-analyze --user security --offline=true --no-pager test.service
TEXT
  prints 'Overall exposure'
}
