# shellcheck shell=bash
# faketime, another preloaded library, which stops the clocks and takes over timers.

main() {
  busy bash execute_command_internal
  record faketime -f '2020-01-01 00:00:00' bash -c 'echo $$ >target && source gate' <<'TEXT'
for ((i = 0; i < 100000; i++)); do :; done
date +%FT%T
TEXT
  prints '^2020-01-01T00:00:00$'
}
