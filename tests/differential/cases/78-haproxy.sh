# shellcheck shell=bash
# HAProxy on a Unix socket. Its watchdog has a timer on the CPU clock of each thread.

prepare() {
  cat >sum.lua <<'TEXT'
core.register_fetches("sum", function()
  local sum = 0
  for n = 1, 3000000 do sum = sum + n end
  return sum
end)
TEXT
  cat >haproxy.cfg <<TEXT
global
  nbthread 2
  maxconn 50
  lua-load-per-thread sum.lua
frontend main
  mode http
  timeout client 30s
  bind unix@$PWD/http.sock
  http-request return status 200 content-type text/plain lf-string "%[lua.sum]\\n"
TEXT
}

get() { curl -fsS --unix-socket http.sock "http://localhost/$1"; }

main() {
  busy haproxy lua_resume
  start haproxy -db -q -f haproxy.cfg
  await get ready
  attach_to
  get '[1-20]' | uniq -c | grep '20 4500001500000'
  # shellcheck disable=SC2154 # `start` sets it.
  kill -USR1 "$(pgrep -P "$started" -x haproxy || echo "$started")"
  finish
}
