# shellcheck shell=bash
# CPython's tests of its crash handler, which chains to the handler that it found.

main() {
  busy python3 '*.<module>|_PyEval_EvalFrameDefault' # From outside, and from inside.
  record python3 "$PROGRAMS/cpython_tests.py" <<'TEXT'
test_faulthandler
-*dump_traceback_later*
TEXT
  normalize 's/^(Ran [0-9]+ tests) in .*/\1/'
  prints '^Ran [0-9]{2,} tests'
}
