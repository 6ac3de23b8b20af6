#!/usr/bin/env bash
# Runs one case once, in the current folder, and holds the functions that cases are written with.
# Usage: trial.sh CASE-FILE prepare|plain|run|attach
# The runner sets TRIAL (a folder for the outcome), TAILFIN, PROGRAMS and ORDINARY_UID.
set -euo pipefail
case_file=$1 method=$2

fail() {
  echo "$*" >>"$TRIAL/problems"
  exit 1
}
set -o errtrace
trap 'fail "${BASH_SOURCE[0]##*/}:$LINENO: status $? from ${BASH_COMMAND%%[[:cntrl:]]*}"' ERR

# The prefix for programs that refuse to run as root. The recorder stays root.
as_ordinary_user=()
# shellcheck disable=SC2034 # The cases use it.
[[ $EUID != 0 ]] ||
  as_ordinary_user=(setpriv --reuid "$ORDINARY_UID" --regid "$ORDINARY_UID" --clear-groups)

# start COMMAND...: starts the program under test in the background.
start() {
  local recorder=()
  [[ $method != run ]] || recorder=("$TAILFIN" run -o "$TRIAL/recording.tfin" --)
  # Bash would leave SIGINT and SIGQUIT ignored in a background command.
  env --default-signal "${recorder[@]}" "$@" >result/stdout 2>result/stderr &
  started=$!
}

# await COMMAND...: waits until the command succeeds, for as long as the program lives.
await() {
  until "$@" >/dev/null 2>&1; do
    kill -0 "$started" 2>/dev/null || "$@" >/dev/null 2>&1 || {
      wait "$started" && fail "the program ended before: $*"
      fail "the program ended with status $? before: $*"
    }
    sleep 0.02
  done
}

# attach_to [PID]: attaches, in a trial of `attach`. The default is the process that was started.
attach_to() {
  [[ $method == attach ]] || return 0
  local status=0
  "$TAILFIN" attach "${1:-$started}" </dev/null >>"$TRIAL/attach.log" 2>&1 || status=$?
  echo "$status" >>"$TRIAL/attach.status"
}

is_asleep() { grep -q '^State:.S' "/proc/$1/status"; }

# record COMMAND... [<INPUT]: runs a program that reads the named pipe `gate` before its work. While
# it waits there it is attached to, and then it gets the input. If it has written pids to the file
# `target` by then, those processes are attached to instead.
record() {
  cat >"$TRIAL/input"
  mkfifo -m 666 gate "$TRIAL/go"
  start "$@"
  { : >"$TRIAL/opened" && read -r _ <"$TRIAL/go" && exec cat "$TRIAL/input"; } >gate &
  await test -e "$TRIAL/opened"
  local target targets=("$started")
  [[ ! -e target ]] || mapfile -t targets <target
  for target in "${targets[@]}"; do
    await is_asleep "$target"
    attach_to "$target"
  done
  rm gate # What the program starts in turn is not to wait.
  echo >"$TRIAL/go"
  finish
}

# `attach` does not follow a child through exec, so the shells below end with work of their own.
shell_work='for ((i = 0; i < 60000; i++)); do :; done'

# record_script <SCRIPT: records a shell that waits at the gate, and then starts other programs.
record_script() {
  record bash -e gate < <(cat && echo "$shell_work")
  [[ $method != attach ]] || busy bash execute_command_internal
}

# record_launcher COMMAND... <INPUT: records a program that only starts others, and that reads
# descriptor 3 first. It is attached to there, and so is the shell that has started it.
record_launcher() {
  # shellcheck disable=SC2016 # The inner shell expands these.
  record bash -ec '(printf "%s\n" $$ $BASHPID >target; exec "$@" 3<gate);'"$shell_work" - "$@"
  [[ $method != attach ]] || busy bash execute_command_internal
}

# finish: waits for the program, whose status must be $expected_status.
expected_status=0
finish() {
  local status=0
  wait "$started" 2>/dev/null || status=$?
  echo "$status" >result/status
  [[ $status == "$expected_status" ]] || fail "exit status $status, not $expected_status"
}

# busy NAME [FUNCTION]: the recording must have CPU time of a process with this name, and with this
# function on the stack. Either may have a `*`.
busy() { echo "$1 ${2:-}" >>"$TRIAL/busy"; }

# busy_under_run NAME [FUNCTION]: the same, for processes that `attach` does not reach.
busy_under_run() { [[ $method != run ]] || busy "$@"; }

# outside_only: the program cannot take the agent, or makes it step back. Without perf events its
# time may therefore be `[not sampled]`, and `attach` may refuse it.
outside_only() { : >"$TRIAL/outside-only"; }

# prints PATTERN: the program's output must have this, so that failing alike every time is no pass.
prints() { grep -qE -- "$1" result/stdout result/stderr || fail "the output lacks '$1'"; }

# normalize SED-SCRIPT: removes from the output what differs between two plain runs.
normalize() { sed -E -i "$1" result/stdout result/stderr; }

# build_workload COMPILER [OPTION...]: builds programs/workload.c.
build_workload() { "$@" -O1 -g -pthread -o workload "$PROGRAMS/workload.c"; }

prepare() { :; }
# shellcheck source=/dev/null
source "$case_file"

if [[ $method == prepare ]]; then
  prepare
  exit
fi
main
if [[ $method == attach ]] && grep -qx 0 "$TRIAL/attach.status"; then
  "$TAILFIN" dump --all -o "$TRIAL/recording.tfin" >>"$TRIAL/attach.log" 2>&1 ||
    fail "dump failed: $(tail -n 1 "$TRIAL/attach.log")"
fi
