# shellcheck shell=bash
# rsync, which forks into three processes that end each other with signals.

prepare() { mkdir source && seq 1500000 >source/numbers; }

main() {
  busy rsync
  record rsync --files-from=gate -z --compress-choice=zlib --itemize-changes source copy/ <<<numbers
  cmp source/numbers copy/numbers
}
