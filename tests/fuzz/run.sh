#!/bin/bash
# Fuzzes the .jfr and .tfin readers, the writers behind them, the class-file rewriter, and the
# daemon's reading of shared memory and of its sockets.
# Usage: run.sh [SECONDS for each, 10 by default] [jfr|tfin|classfile|memory|control]
# Inputs that reach new code stay in build/fuzz/corpus, and findings land in build/fuzz.
set -euo pipefail
cd "$(dirname "$0")/../.."
seconds=${1:-10}
build=build/fuzz

CC=clang CXX=clang++ cmake -S . -B $build -G Ninja -DTAILFIN_TESTS=ON \
  -DTAILFIN_SANITIZE=fuzzer-no-link,address,undefined >/dev/null
mkdir -p $build/corpus/{jfr,tfin,classfile,memory,control}

for format in ${2:-jfr tfin classfile memory control}; do
  options=()
  if [[ $format == classfile ]]; then
    cmake --build $build --target fuzz_classfile
    javac --release 8 -g -encoding UTF-8 -d $build/corpus/classfile \
      tests/programs/jvm_trace/*.java agent/jvm/features/trace/java/TraceContext.java
  elif [[ $format == memory || $format == control ]]; then
    cmake --build $build --target "fuzz_$format" fuzz_daemon_seeds
    $build/bin/fuzz_daemon_seeds $build/corpus
    options=(-entropic=0) # With so many features, that schedule takes most of the time.
  else
    cmake --build $build --target "fuzz_$format" fuzz_seeds
    $build/bin/fuzz_seeds $build/corpus
  fi
  "$build/bin/fuzz_$format" "$build/corpus/$format" -max_total_time="$seconds" -max_len=16384 \
    "${options[@]}" \
    -timeout=60 -artifact_prefix="$build/$format-" -verbosity=0 -print_funcs=0 -print_final_stats=1
done
