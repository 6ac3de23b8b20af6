# shellcheck shell=bash
# HAProxy with requests that take less than a scheduler's tick, which a timer on CPU time can miss.

prepare() {
  cat >sum.lua <<'TEXT'
core.register_fetches("sum", function()
  local sum = 0
  for n = 1, 100000 do sum = sum + n end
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
  get '[1-600]' | uniq -c | grep '600 5000050000'
  # shellcheck disable=SC2154 # `start` sets it.
  kill -USR1 "$(pgrep -P "$started" -x haproxy || echo "$started")"
  finish
}
