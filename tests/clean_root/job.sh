# shellcheck shell=bash
# The main job, for the scripts beside this one. They run inside a container, as its root.
set -euo pipefail
trap 'echo "FAILED at line $LINENO of ${BASH_SOURCE[0]}: $BASH_COMMAND" >&2' ERR
set -o errtrace

useradd --create-home alice
as_alice=(setpriv --reuid alice --regid alice --clear-groups env HOME=/home/alice)
cd /home/alice

say() { printf '\n-- %s\n' "$1"; }
tailfin() { "${as_alice[@]}" tailfin "$@"; }

wait_until() {
  local deadline=$((SECONDS + 120))
  until "$@"; do
    ((SECONDS < deadline)) || return
    sleep 0.2
  done
}

is_named() { [[ $(<"/proc/$1/comm") == "$2" ]]; }

# has_samples PID FRAME [DUMP OPTIONS]
has_samples() {
  tailfin dump "$1" -o now.folded "${@:3}" 2>/dev/null && grep -qF "$2" now.folded
}

# record NAME COMMAND... starts a process of that name, attaches, and sets pid.
record() {
  "${as_alice[@]}" "${@:2}" &
  pid=$!
  wait_until is_named "$pid" "$1"
  tailfin attach "$pid"
}

record_native() { record bash bash -c 'while :; do :; done'; }

# kill_and_report PID FRAME
kill_and_report() {
  kill -KILL "$1"
  wait "$1" 2>/dev/null || true
  tailfin dump "$1" -o "$1.tfin"
  tailfin verify "$1.tfin"
  tailfin check "$1.tfin" --fail-if 'dropped > 0'
  tailfin view hot-methods "$1.tfin" --limit 3
  tailfin convert "$1.tfin" -o "$1.folded"
  grep -qF "$2" "$1.folded"
  tailfin convert "$1.tfin" -o "$1.html"
  grep -qi '<!doctype html>' "$1.html"
}
