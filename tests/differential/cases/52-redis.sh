# shellcheck shell=bash
# Redis on a Unix socket, with jemalloc's threads and a snapshot that a forked child writes.

ask() { redis-cli -s redis.sock "$@"; }
has_saved() { ask info persistence | grep rdb_bgsave_in_progress:0; }

main() {
  busy redis-server processCommand
  start redis-server --port 0 --unixsocket redis.sock --save '' --logfile redis.log \
    --enable-debug-command yes --set-proc-title no
  await ask ping
  attach_to
  ask debug populate 200000
  ask bgsave
  await has_saved
  ask debug reload nosave
  ask dbsize | grep -x 200000
  ask debug digest
  ask shutdown nosave
  finish
}
