#!/usr/bin/env bash
# Builds the last release from the git history and installs it in build/released/install, for the
# tests of upgrading. It does so once. The status is 3 if the history does not hold the release;
# --check finds out only that.
set -euo pipefail
cd "$(dirname "$0")/.."

commit=294dc8616bbea757685dffbd5baaa9f89658ceb5
folder=$PWD/build/released

[[ $(cat "$folder/install/commit" 2>/dev/null) != "$commit" ]] || exit 0
if ! git cat-file -e "$commit^{commit}"; then
  echo "The last release, commit ${commit:0:7}, cannot be built: git does not have it here." \
    "Use a clone in place of a tarball, or run \`git fetch --unshallow\` in a shallow one." >&2
  exit 3
fi
[[ ${1:-} != --check ]] || exit 0

rm -rf "$folder"
mkdir -p "$folder/source"
git archive "$commit" | tar -x -C "$folder/source"

# Only its behaviour is tested, so it is not optimised, and the agent's sources are joined too.
echo 'cmake_language(DEFER CALL tailfin_join_sources tailfin_agent)' >"$folder/join.cmake"
cmake -G Ninja -S "$folder/source" -B "$folder/build" --log-level=WARNING \
  -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS=-DNDEBUG -DCMAKE_PROJECT_INCLUDE="$folder/join.cmake"
cmake --build "$folder/build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
cmake --install "$folder/build" --prefix "$folder/install" >/dev/null

# That release's C and C++ test programs, built as a user's are. LD_LIBRARY_PATH gives them a library.
mkdir "$folder/install/programs"
sources=$folder/source/tests/programs/emitter
flags=(-I"$folder/install/include" -L"$folder/install/lib" -ltailfin -pthread)
cc "$sources/c_emitter.c" "${flags[@]}" -o "$folder/install/programs/c_emitter"
c++ -std=c++17 "$sources/emitter.cpp" "${flags[@]}" -o "$folder/install/programs/emitter"
echo "$commit" >"$folder/install/commit"
