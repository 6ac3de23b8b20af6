# shellcheck shell=bash
# Expect, which drives an interactive zsh on a terminal, and stops and kills its job.

main() {
  busy expect TclNRRunCallbacks
  record expect -c 'eval [read [open gate]]' <<'TEXT'
log_user 0
set timeout -1
for {set n 0} {$n < 500000} {incr n} {}
spawn env PS1=ready> zsh -f +Z +o checkjobs
expect ready> { send "sh -c 'echo \$((6 * 7)); exec cat'\r" }
expect 42 { send \x1a }
expect -re {suspended.*ready>} { send "kill -KILL %1; exit 7\r" }
expect eof
puts "status [lindex [wait] 3]"
exit
TEXT
  prints '^status 7'
}
