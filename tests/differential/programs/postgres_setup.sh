# shellcheck shell=bash
# What the two cases of PostgreSQL share. The server listens on a Unix socket only.

PATH=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1):$PATH
export PGHOST=$PWD PGUSER=tester PGDATABASE=postgres PGDATA=$PWD/data

prepare() {
  initdb --no-sync --auth=trust --username=tester --wal-segsize=1 --locale=C >/dev/null
  rm -r data/base/[14] # The templates are most of what each trial would copy.
  cat >>data/postgresql.conf <<TEXT
listen_addresses = ''
unix_socket_directories = '$PWD'
fsync = off
autovacuum = off
shared_buffers = 16MB
dynamic_shared_memory_type = mmap
log_min_messages = fatal
log_line_prefix = ''
jit = off
TEXT
  cat >work.sql <<'TEXT'
CREATE TABLE numbers AS SELECT n, md5(n::text) AS hash FROM generate_series(1, 200000) AS n;
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT count(*), max(md5(hash)) FROM numbers;
SET statement_timeout = '100ms';
SELECT pg_sleep(30);
TEXT
}

start_postgres() {
  busy postgres PostgresMain
  # shellcheck disable=SC2154 # trial.sh sets it.
  start "${as_ordinary_user[@]}" postgres
  await grep -q '^ready' data/postmaster.pid
}

stop_postgres() {
  pg_pid=$(head -n 1 data/postmaster.pid)
  kill -INT "$pg_pid"
  finish
  grep -q '^200000|' result/case-stdout
  grep -q 'statement timeout' result/case-stderr
}
