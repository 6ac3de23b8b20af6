#!/usr/bin/env bash
# Runs the benchmarks beside their peers and prints ratios. Run nothing else meanwhile.
# Usage: tools/bench.sh [--async-profiler FOLDER] [--py-spy FOLDER] [--tracy FOLDER] [SUBJECT...]
#   SUBJECT           A folder of tests/bench; all of them by default.
#   --async-profiler  An unpacked release of async-profiler, as a peer for `jvm`.
#   --py-spy          A prefix with bin/py-spy, as the peer for `python`.
#   --tracy           A prefix with Tracy's client, such as conda-forge's tracy-profiler-client, as
#                     a peer for `events`. It runs in a network namespace of its own.
set -euo pipefail

refuse() {
  echo "$1" >&2
  exit 2
}

# Prints the absolute path of an option's folder, which must hold the given file.
peer_folder() {
  local option=$1 folder=${2/#\~\//$HOME/} file=$3
  [[ -n $folder ]] || refuse "$option needs a folder"
  [[ -e $folder/$file ]] || refuse "$option: '$folder' has no $file; give the folder that has"
  realpath -- "$folder"
}

subjects=()
while [[ $# != 0 ]]; do
  [[ $1 != --*=* ]] || set -- "${1%%=*}" "${1#*=}" "${@:2}"
  case $1 in
    --async-profiler)
      TAILFIN_BENCH_ASYNC_PROFILER=$(peer_folder "$1" "${2-}" lib/libasyncProfiler.so)
      export TAILFIN_BENCH_ASYNC_PROFILER
      shift
      ;;
    --py-spy)
      TAILFIN_BENCH_PY_SPY=$(peer_folder "$1" "${2-}" bin/py-spy)/bin/py-spy
      export TAILFIN_BENCH_PY_SPY
      shift
      ;;
    --tracy)
      TAILFIN_BENCH_TRACY=$(peer_folder "$1" "${2-}" include/tracy)
      export TAILFIN_BENCH_TRACY
      shift
      ;;
    -h | --help) sed -n '2,/^set /s/^# //p' "$0" && exit ;;
    -*) refuse "unknown option '$1'; see --help" ;;
    *) subjects+=("$1") ;;
  esac
  shift
done

cd "$(dirname "$0")/.."
if [[ ${#subjects[@]} == 0 ]]; then
  mapfile -t subjects < <(find tests/bench -mindepth 1 -maxdepth 1 -type d -printf '%f\n' | sort)
fi
for subject in "${subjects[@]}"; do
  [[ -d tests/bench/$subject ]] || refuse "tests/bench has no folder '$subject'"
done

tools/install-packages.sh bench
if TAILFIN_BENCH_JDK25=$(tools/jdk25.sh); then
  export TAILFIN_BENCH_JDK25
else
  echo "The comparisons with JDK 25 are left out." >&2
fi
cmake --preset dev --log-level=WARNING -DTAILFIN_BENCH_TRACY="${TAILFIN_BENCH_TRACY-}" >/dev/null
cmake --build --preset dev --parallel "$(nproc)" --target "${subjects[@]/#/bench_}" >&2
status=0
for subject in "${subjects[@]}"; do
  "build/dev/bench/$subject" || status=$?
done
exit "$status"
