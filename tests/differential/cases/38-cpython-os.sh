# shellcheck shell=bash
# CPython's tests of limits, descriptors, scheduling, fork and spawn.

main() {
  busy python3 '*.<module>|_PyEval_EvalFrameDefault' # From outside, and from inside.
  record python3 "$PROGRAMS/cpython_tests.py" <<'TEXT'
test_resource
test_posix
test_os.ForkTests
test_os.PidTests
test_os.FDInheritanceTests
test_os.ExecTests
TEXT
  normalize 's/^(Ran [0-9]+ tests) in .*/\1/'
  prints '^Ran [0-9]{2,} tests'
}
