# shellcheck shell=bash
# CPython's tests of starting processes, with their descriptors and signals.

main() {
  busy python3 '*.<module>|_PyEval_EvalFrameDefault' # From outside, and from inside.
  record python3 "$PROGRAMS/cpython_tests.py" <<'TEXT'
test_subprocess.POSIXProcessTestCase
-*_dead -*after_stdout_close
TEXT
  normalize 's/^(Ran [0-9]+ tests) in .*/\1/'
  prints '^Ran [0-9]{2,} tests'
}
