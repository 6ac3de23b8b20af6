#!/usr/bin/env bash
# Installs what is missing, builds and tests.
set -euo pipefail

usage() {
  cat <<'TEXT'
Usage: tools/test.sh [--jdk FOLDER | --sanitizer asan|tsan | --full] [CTEST OPTIONS]
  --jdk FOLDER   run only the JVM scenarios, on the JDK in this folder
  --sanitizer    run the core's tests under ASan and UBSan, or under TSan
  --full         run only the full sizes of the long tests, which are otherwise left out
TEXT
}

preset=dev target=all selection=()
case ${1:-} in
  -h | --help) usage && exit ;;
  --jdk)
    [[ -x ${2:-}/bin/java ]] || { echo "--jdk needs a folder that has bin/java" >&2 && exit 2; }
    TAILFIN_TEST_JDK=$(realpath "$2")
    export TAILFIN_TEST_JDK
    selection=(-L jvm)
    shift 2
    ;;
  --sanitizer)
    [[ ${2:-} == [at]san ]] || { usage >&2 && exit 2; }
    preset=$2 target=core_tests selection=(-L core)
    shift 2
    ;;
  --full)
    selection=(-C full -L full)
    shift
    ;;
esac

cd "$(dirname "$0")/.."
tools/install-packages.sh test
cmake --preset "$preset" --log-level=WARNING >/dev/null
cmake --build --preset "$preset" --target "$target" --parallel "$(nproc)"
results=$PWD/build/$preset/results.xml
rm -f "$results"
ctest --test-dir "build/$preset" --output-on-failure --no-tests=error --parallel "$(nproc)" \
  --output-junit "$results" --test-output-size-passed 65536 "${selection[@]}" "$@"
# With an option such as -N, no test has run.
[[ ! -e $results ]] || tools/check-skips.sh "build/$preset" "$results"
