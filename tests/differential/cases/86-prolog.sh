# shellcheck shell=bash
# SWI-Prolog, with a thread for its collector, and signals between threads.

main() {
  busy swipl 'libswipl*'
  record swipl -q -f none -g 'open(gate, read, Gate), read(Gate, Goal), call(Goal)' -t halt <<'TEXT'
numlist(1, 2000000, Numbers), sum_list(Numbers, Sum), writeln(Sum),
thread_create(sleep(30), Sleeper), thread_signal(Sleeper, throw(woken)),
thread_join(Sleeper, Status), writeln(Status), shell('echo child').
TEXT
  prints 'exception.woken'
}
