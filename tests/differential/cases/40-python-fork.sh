# shellcheck shell=bash
# Python 3.12 or later, which warns at a fork if the kernel counts more than one thread.
# Tags: conda

main() {
  busy python3 '*.<module>|_PyEval_EvalFrameDefault' # From outside, and from inside.
  record "$CONDA_PYTHON" -W always -c '
import os
open("gate").read()
sum(range(20000000))
child = os.fork()
if child == 0:
    os._exit(7)
print("child:", os.waitpid(child, 0)[1])'
  prints 'child: 1792'
}
