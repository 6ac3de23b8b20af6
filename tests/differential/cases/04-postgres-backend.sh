# shellcheck shell=bash
# PostgreSQL, attached to at a backend that waits for its client.

# shellcheck source=/dev/null
source "$PROGRAMS/postgres_setup.sh"

main() {
  start_postgres
  mkfifo commands
  psql -XAt -c '\o backend' -c 'SELECT pg_backend_pid()' -c '\o' -f commands &
  client=$!
  await test -s backend
  attach_to "$(<backend)"
  cat work.sql >commands
  wait "$client"
  stop_postgres
}
