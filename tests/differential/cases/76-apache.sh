# shellcheck shell=bash
# Apache's event module on loopback: children with many threads, and a graceful restart.
# Tags: network

prepare() { seq 600000 >numbers; }

get() { curl -fsS --compressed "http://127.0.0.1:$port/$1"; }
has_restarted() { [[ $(grep -c 'resuming normal' error.log) == 2 ]]; }

main() {
  busy apache2 ap_invoke_handler
  # Apache refuses port 0, so the kernel is asked for a port first. The network is the trial's own.
  port=$(perl -MIO::Socket::INET -e 'print IO::Socket::INET->new(LocalAddr => "127.0.0.1")->sockport')
  for module in mpm_event authz_core deflate; do
    echo "LoadModule ${module}_module /usr/lib/apache2/modules/mod_$module.so"
  done >httpd.conf
  cat >>httpd.conf <<TEXT
ServerName localhost
Listen 127.0.0.1:$port
User #$ORDINARY_UID
Group #$ORDINARY_UID
PidFile httpd.pid
ErrorLog error.log
DocumentRoot $PWD
SetOutputFilter DEFLATE
TEXT
  start apache2 -d "$PWD" -f httpd.conf -DFOREGROUND
  await grep -q 'resuming normal' error.log
  attach_to
  kill -USR1 "$(<httpd.pid)"
  await has_restarted
  for _ in 1 2 3; do get numbers | cmp - numbers; done
  kill "$(<httpd.pid)"
  finish
  grep -o 'AH[0-9]*' error.log
}
