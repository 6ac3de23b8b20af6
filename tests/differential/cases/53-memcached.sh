# shellcheck shell=bash
# memcached on a Unix socket with -k, which locks all of its memory if the limit allows.

ask() { socat -t 30 - UNIX-CONNECT:memcached.sock; }

main() {
  busy memcached
  outside_only
  start memcached -k -u "$(id -un)" -s "$PWD/memcached.sock" -U 0 -t 2 -m 16 -P "$PWD/memcached.pid"
  await test -s memcached.pid
  attach_to
  { seq -f $'set key%g 0 0 5 noreply\r\nvalue\r' 300000 && printf 'get key300000\r\nquit\r\n'; } |
    ask | grep value
  awk '/^VmLck/ { print "locked memory is", ($2 > 0 ? "on" : "off") }' "/proc/$(<memcached.pid)/status"
  kill "$(<memcached.pid)"
  finish
}
