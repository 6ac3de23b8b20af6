# shellcheck shell=bash
# man-db, which starts the stages of its pipeline under seccomp filters.

prepare() {
  { printf '.TH LONG 1\n.SH NAME\n' && seq -f 'Sentence number %g.' 60000; } | gzip >long.1.gz
}

main() {
  busy_under_run troff
  outside_only
  record_script <<<'MANWIDTH=80 man -l long.1.gz'
  prints 'number 60000'
}
