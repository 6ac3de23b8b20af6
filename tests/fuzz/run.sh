#!/bin/bash
# Fuzzes the .jfr and .tfin readers, and the writers behind them.
# Usage: run.sh [SECONDS for each, 10 by default] [jfr|tfin]
# Inputs that reach new code stay in build/fuzz/corpus, and findings land in build/fuzz.
set -euo pipefail
cd "$(dirname "$0")/../.."
seconds=${1:-10}
build=build/fuzz

CC=clang CXX=clang++ cmake -S . -B $build -G Ninja -DTAILFIN_TESTS=ON \
  -DTAILFIN_SANITIZE=fuzzer-no-link,address,undefined >/dev/null
cmake --build $build --target fuzz_jfr fuzz_tfin fuzz_seeds
mkdir -p $build/corpus/{jfr,tfin}
$build/bin/fuzz_seeds $build/corpus

for format in ${2:-jfr tfin}; do
  "$build/bin/fuzz_$format" "$build/corpus/$format" -max_total_time="$seconds" -max_len=16384 \
    -timeout=60 -artifact_prefix="$build/$format-" -verbosity=0 -print_final_stats=1
done
