# shellcheck shell=bash
# CPython's tests of threads, less those that sleep for seconds.

main() {
  busy python3 '*.<module>|_PyEval_EvalFrameDefault' # From outside, and from inside.
  record python3 "$PROGRAMS/cpython_tests.py" <<'TEXT'
test_threading.ThreadTests
test_threading.ThreadJoinOnShutdown
test_threading.ThreadingExceptionTests
test_threadsignals
-*nondaemon_on_shutdown -*acquire_interruption -*retries_on_intr
TEXT
  normalize 's/^(Ran [0-9]+ tests) in .*/\1/'
  prints '^Ran [0-9]{2,} tests'
}
