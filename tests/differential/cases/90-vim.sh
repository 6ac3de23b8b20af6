# shellcheck shell=bash
# Vim, which probes its stack limit, has a signal stack of its own, and filters through a shell.

prepare() { seq 200000 >numbers; }

main() {
  busy vim.tiny
  record vim.tiny -u NONE -i NONE -n -es -c 'source gate' numbers <<'TEXT'
%s/\(.\)\(.*\)/\2\1/
%!sort -n
write result/numbers
quit!
TEXT
  test -s result/numbers
}
