# shellcheck shell=bash
# nginx on a Unix socket. A reload forks new workers, which change their user if it runs as root.
# Tags: quick

prepare() {
  seq 300000 >numbers
  cat >nginx.conf <<TEXT
daemon off;
pid nginx.pid;
worker_processes 2;
events {}
http {
  access_log off;
  $(printf '%s_temp_path temp; ' client_body proxy fastcgi uwsgi scgi)
  gzip on;
  gzip_types *;
  gzip_comp_level 6;
  server {
    listen unix:$PWD/http.sock;
    root $PWD;
    include generation.conf;
  }
}
TEXT
}

get() { curl -fsS --compressed --unix-socket http.sock "http://localhost/$1"; }
is_reloaded() { [[ $(get generation) == second ]]; }
has_ended() { [[ ! -e /proc/$1 ]]; }

main() {
  busy nginx ngx_http_output_filter
  echo 'location /generation { return 200 first; }' >generation.conf
  start nginx -p "$PWD" -c nginx.conf -e stderr
  await get generation
  master=$(<nginx.pid)
  old_workers=$(pgrep -P "$master")
  attach_to
  sed -i s/first/second/ generation.conf
  kill -HUP "$master"
  await is_reloaded
  for worker in $old_workers; do await has_ended "$worker"; done
  for _ in 1 2 3; do get numbers | cmp - numbers; done
  kill -QUIT "$master"
  finish
}
