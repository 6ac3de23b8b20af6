# shellcheck shell=bash
# The main job, for the scripts beside this one. They run inside a container or a virtual machine,
# as its root.
set -euo pipefail
trap 'echo "FAILED at line $LINENO of ${BASH_SOURCE[0]}: $BASH_COMMAND" >&2' ERR
set -o errtrace

id alice >/dev/null 2>&1 || useradd --create-home alice
as_alice=(setpriv --reuid alice --regid alice --clear-groups env HOME=/home/alice)
cd /home/alice

say() { printf '\n-- %s\n' "$1"; }
tailfin() { "${as_alice[@]}" tailfin "$@"; }

wait_until() {
  local deadline=$((SECONDS + ${PATIENCE:-120}))
  until "$@"; do
    ((SECONDS < deadline)) || return
    [[ -z ${pid:-} || -e /proc/$pid ]] || return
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

begin_anew() { since=$(date -u +%FT%T.%NZ); }
begin_anew

# has_rows PID SQL: the query finds something in what has been recorded since begin_anew.
has_rows() {
  tailfin dump "$1" --from "$since" -o now.tfin 2>/dev/null && [[ $(tailfin query now.tfin --json "$2" 2>/dev/null) == *'{'* ]]
}

# has_event PID TYPE METHOD: an event of that type has the method in its stack.
has_event() {
  has_rows "$1" "SELECT 1 FROM $2 JOIN frames USING (stack) WHERE frames.method LIKE '%$3' LIMIT 1"
}

# has_whole_stacks PID TYPE LEAF ROOT: of 50 or more with the first method, 95% have the second.
has_whole_stacks() {
  has_rows "$1" "SELECT count(*) FROM $2 WHERE stack IN (SELECT stack FROM frames WHERE method LIKE '%$3')
    HAVING count(*) >= 50 AND avg(stack IN (SELECT stack FROM frames WHERE method LIKE '%$4')) > 0.95"
}

has_thread_in() { [[ $(tailfin threads "$1") == *"$2"* ]]; }

# /check has Busy.class. Every feature must give the frames that the program is known to have.
job_on_jvm() {
  say "A JVM: $(java -version 2>&1 | head -n 1)"
  "${as_alice[@]}" java -Xmx256m -cp /check Busy &
  pid=$!
  wait_until is_named "$pid" java
  wait_until has_thread_in "$pid" Busy.hold
  tailfin attach "$pid" --outside
  wait_until has_whole_stacks "$pid" jdk.ExecutionSample Busy.compute Busy.main
  tailfin detach "$pid"
  begin_anew
  tailfin attach "$pid" --agent --alloc 512k --lock 10ms --events 'shop.*'
  wait_until has_whole_stacks "$pid" jdk.ExecutionSample Busy.compute Busy.main
  wait_until has_event "$pid" jdk.ObjectAllocationSample Busy.order
  wait_until has_event "$pid" jdk.JavaMonitorEnter Busy.hold
  wait_until has_event "$pid" shop.Order Busy.order
  tailfin set "$pid" --trace Busy.order --callers --profile Busy.compute
  wait_until has_event "$pid" jdk.MethodTrace Busy.main
  wait_until has_rows "$pid" 'SELECT 1 FROM tailfin.BranchProfile'
  kill_and_report "$pid" Busy.compute
}

job_on_redis() {
  say "redis"
  local socket=/home/alice/redis.sock load
  "${as_alice[@]}" redis-server --port 0 --unixsocket $socket --save '' >/dev/null &
  pid=$!
  wait_until test -S $socket
  wait_until has_thread_in "$pid" aeMain
  redis-benchmark -s $socket -t set -r 1000 -c 2 -P 16 -l -q >/dev/null 2>&1 &
  load=$!
  tailfin attach "$pid" --outside
  wait_until has_whole_stacks "$pid" jdk.ExecutionSample readQueryFromClient aeMain
  tailfin detach "$pid"
  begin_anew
  tailfin attach "$pid" --agent --alloc 64k --lock 1ms
  wait_until has_whole_stacks "$pid" jdk.ExecutionSample readQueryFromClient aeMain
  wait_until has_event "$pid" jdk.ObjectAllocationSample aeMain
  tailfin set "$pid" --trace pingCommand --callers
  [[ $(redis-cli -s $socket ping) == PONG ]]
  wait_until has_event "$pid" jdk.MethodTrace processCommand
  kill_and_report "$pid" aeMain
  wait "$load" || true
  rm $socket
}

job_on_crash() {
  say "A command that crashes"
  local status=0
  tailfin run -o crash.tfin -- bash -c 'ulimit -c 0; for ((i = 0; i < 99999; i++)); do :; done; kill -SEGV $$' ||
    status=$?
  [[ $status == 139 && $(tailfin print crash.tfin --events FatalSignal) == *execute_command* ]]
}
