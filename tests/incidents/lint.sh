#!/bin/bash
# Checks the types and the style of the suite's Python.
set -euo pipefail
cd "$(dirname "$0")"
/usr/bin/python3 -m mypy --strict --cache-dir /dev/null run.py suite
/usr/bin/python3 -m flake8 --max-line-length 100 .
