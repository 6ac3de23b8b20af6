# shellcheck shell=bash
# MariaDB on a Unix socket, with InnoDB's threads and a thread that waits for every signal.

options=(--no-defaults "--datadir=$PWD/data" --skip-networking --skip-grant-tables
  "--socket=$PWD/sql.sock" --innodb-log-file-size=4M --innodb-buffer-pool-size=16M
  --innodb-flush-log-at-trx-commit=0 --log-error=error.log)

ask() { mariadb --no-defaults --socket=sql.sock -e "$1"; }

main() {
  busy mariadbd 'do_command*'
  mkdir data
  start mariadbd "${options[@]}" "--user=$(id -un)"
  await ask 'SELECT 1'
  attach_to
  ask 'CREATE DATABASE test; USE test;
    CREATE TABLE numbers AS SELECT seq, sha2(seq, 512) AS hash FROM seq_1_to_40000;
    SELECT count(*), max(hash) FROM numbers; SHUTDOWN' | grep ^40000
  finish
  normalize 's/^[-0-9]+ +[0-9:]+ //; s/process [0-9]+/process N/'
}
