# shellcheck shell=bash
# CPython's tests of signals, less two classes that take most of a minute.

main() {
  busy python3 '*.<module>|_PyEval_EvalFrameDefault' # From outside, and from inside.
  record python3 "$PROGRAMS/cpython_tests.py" <<'TEXT'
test_signal
-*Siginterrupt* -*StressTest*
TEXT
  normalize 's/^(Ran [0-9]+ tests) in .*/\1/'
  prints '^Ran [0-9]{2,} tests'
}
