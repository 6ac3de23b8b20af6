# shellcheck shell=bash
# jq under wrappers that change its personality, its scheduling and its layout of memory.

main() {
  busy jq jq_next
  # shellcheck disable=SC2016 # The inner shell expands it.
  record setarch --addr-no-randomize --addr-compat-layout chrt --batch 0 nice \
    timeout --foreground 50 sh -c 'echo $$ >target && exec jq "[range(.)] | add" gate' <<<1000000
  prints '^499999500000$'
}
