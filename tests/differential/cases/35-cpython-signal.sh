# shellcheck shell=bash
# CPython's tests of signals, less those that sleep for seconds.

main() {
  busy python3
  record python3 "$PROGRAMS/cpython_tests.py" <<'TEXT'
test_signal
-*Siginterrupt* -*StressTest* -*keyboard_interrupt_exit_code -*interprocess* -*wakeup_fd_during
-*wakeup_fd_early -*itimer_real -*itimer_virtual -*setitimer_tiny -*sigtimedwait -*sigwait
-*sigwait_thread -*sigwaitinfo
TEXT
  normalize 's/^(Ran [0-9]+ tests) in .*/\1/'
  prints '^Ran [0-9]{2,} tests'
}
