# shellcheck shell=bash
# ldd, from whose list installers and image builders learn which libraries to copy.

main() {
  busy bash execute_command_internal
  record_script <<'TEXT'
ldd /bin/ls
TEXT
  normalize 's/0x[0-9a-f]+/ADDRESS/'
  prints 'libc.so.6'
}
