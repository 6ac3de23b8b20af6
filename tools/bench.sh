#!/usr/bin/env bash
# Runs the benchmarks beside their peers and prints ratios. Run nothing else meanwhile.
# Usage: tools/bench.sh [SUBJECT...], where a subject is a folder of tests/bench.
set -euo pipefail
cd "$(dirname "$0")/.."

subjects=("$@")
if [[ $# == 0 ]]; then
  mapfile -t subjects < <(find tests/bench -mindepth 1 -maxdepth 1 -type d -printf '%f\n' | sort)
fi
for subject in "${subjects[@]}"; do
  [[ -d tests/bench/$subject ]] || { echo "tests/bench has no folder '$subject'" >&2 && exit 2; }
done

tools/install-packages.sh bench
if TAILFIN_BENCH_JDK25=$(tools/jdk25.sh); then
  export TAILFIN_BENCH_JDK25
else
  echo "The comparisons with JDK 25 are left out." >&2
fi
cmake --preset dev --log-level=WARNING >/dev/null
cmake --build --preset dev --parallel "$(nproc)" --target "${subjects[@]/#/bench_}" >&2
status=0
for subject in "${subjects[@]}"; do
  "build/dev/bench/$subject" || status=$?
done
exit "$status"
