#!/usr/bin/env bash
# Runs clang-tidy on all code. It needs the headers that the `dev` build has generated.
set -euo pipefail
cd "$(dirname "$0")/.."

# Parsing the standard library is most of the work, and this preset joins the most sources. Clang
# reads neither GCC's precompiled headers nor, without floating point, libstdc++'s.
cmake --preset asan -B build/lint -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON --log-level=WARNING >/dev/null
sed -E -i 's/ (-mgeneral-regs-only|-f(no-)?sanitize[^ ]*|-Wno-tsan)//g' build/lint/compile_commands.json
mapfile -t joined < <(sed -n 's/^ *"file": "\(.*unity_.*\)",\?$/\1/p' build/lint/compile_commands.json)

# Tracy's writer needs headers that only `tools/bench.sh --tracy` is given. The code for aarch64
# needs that target.
mapfile -t single < <(git ls-files '*.c' '*.cpp' ':!*/tracy_writer.cpp' ':!*_aarch64.cpp' |
  grep -vxFf <(sed -n "s|^#include \"$PWD/\(.*\)\"|\1|p" "${joined[@]}"))

exec xargs -0 -n 1 -P "$(nproc)" -a <(printf '%s\0' "${joined[@]}" "${single[@]}") \
  clang-tidy-22 -p build/lint --quiet --extra-arg="-isystem$PWD/build/dev/generated"
