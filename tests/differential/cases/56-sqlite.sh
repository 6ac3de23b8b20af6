# shellcheck shell=bash
# SQLite, whose locks are lost if anything in the process closes the database file.

main() {
  busy sqlite3 sqlite3_step
  record sqlite3 -init /dev/null numbers.db '.read gate' <<'TEXT'
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
PRAGMA threads = 2;
CREATE TABLE numbers AS SELECT value, hex(sha3(value)) AS hash FROM generate_series(1, 80000);
CREATE INDEX by_hash ON numbers(hash);
BEGIN EXCLUSIVE;
.shell sqlite3 numbers.db 'DELETE FROM numbers' || true
COMMIT;
SELECT count(*), max(hash) FROM numbers;
TEXT
  prints 'database is locked'
}
