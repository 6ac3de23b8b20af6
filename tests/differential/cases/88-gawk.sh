# shellcheck shell=bash
# gawk with a coprocess, and with a heap in a file that must be mapped at the same address each time.

main() {
  busy gawk
  truncate -s 4096000 heap && chmod 600 heap
  record gawk -f gate <<'TEXT'
BEGIN {
  for (n = 0; n < 3000000; n++) sum += n
  print sum |& "cat"; close("cat", "to"); "cat" |& getline line; print line
  for (n = 0; n < 2; n++) system("GAWK_PERSIST_FILE=heap gawk 'BEGIN { print \"run\", ++runs }'")
}
TEXT
  prints '^run 2$'
}
