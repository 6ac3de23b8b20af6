#!/usr/bin/env bash
# Usage: tools/check-skips.sh BUILD RESULTS
# Fails if a test was skipped for a reason that tests/expected-skips.sh does not expect on this
# machine. RESULTS is the file that `ctest --output-junit` wrote for the build folder BUILD.
set -euo pipefail
build=$(realpath "${1:?the build folder is missing}")
results=$(realpath -e "${2:?the file of results is missing}")
cd "$(dirname "$0")/.."

jdk=${TAILFIN_TEST_JDK:-$(sed -n 's/^TAILFIN_TEST_JDK:[A-Z]*=//p' "$build/CMakeCache.txt")}
java=$jdk/bin/java

patterns=() conditions=()
expect() { patterns+=("$1") && conditions+=("$2"); }
# shellcheck source=tests/expected-skips.sh
. tests/expected-skips.sh

# Prints "TEST: REASON" for each test that did not run. Google Test gives the reason on the line
# after the one that ends in "Skipped".
list_skips() {
  awk '
    /<testcase / { split($0, quoted, "\""); name = quoted[2]; reason = ""
                   skipped = /status="(notrun|disabled)"/ }
    previous ~ /: Skipped$/ && reason == "" { reason = $0 }
    /<\/testcase>/ && skipped { print name ": " reason }
    { previous = $0 }' "$results"
}

is_expected() {
  local index
  for index in "${!patterns[@]}"; do
    # shellcheck disable=SC2053 # It is a pattern.
    [[ $1 == ${patterns[index]} ]] && eval "${conditions[index]}" &>/dev/null </dev/null && return
  done
  return 1
}

skips=$(list_skips)
status=0
while read -r skip; do
  [[ -n $skip ]] || continue
  if is_expected "$skip"; then
    echo "Skipped as expected: $skip"
  else
    echo "UNEXPECTED SKIP: $skip" >&2
    status=1
  fi
done <<<"$skips"
[[ $status == 0 ]] ||
  echo "Make these tests run, or say in tests/expected-skips.sh when their skip is right." >&2
exit "$status"
