# shellcheck shell=bash
# lsof and ps, which show a process's descriptors, threads and children.

main() {
  busy bash execute_command_internal
  record_script <<'TEXT'
lsof -w -a -p $$ -d 0-65535 -F ft >result/descriptors
ps -o nlwp= -p $$
ps -o comm= --ppid $$
TEXT
  sed -i /^p/d result/descriptors
  grep -qx f2 result/descriptors
}
