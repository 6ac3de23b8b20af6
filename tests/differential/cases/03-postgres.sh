# shellcheck shell=bash
# PostgreSQL, attached to at the postmaster. Its backends block SIGURG and read it from a signalfd.
# Tags: quick

# shellcheck source=/dev/null
source "$PROGRAMS/postgres_setup.sh"

main() {
  start_postgres
  attach_to
  psql -XAt -f work.sql
  stop_postgres
}
