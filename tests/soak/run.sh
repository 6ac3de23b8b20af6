#!/usr/bin/env bash
# Records 20 JVM and native processes while they and the daemon are killed at random and the disk
# fills and frees. docs/faults.md says what it checks.
# Usage: tests/soak/run.sh [--duration 30m] [--seed N] [--prefix FOLDER]
# Without --prefix it takes the build. Either is copied, so rebuilding does not disturb a run.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)

targets=(soak)
[[ " $*" == *" --prefix"* ]] || targets+=(tailfin tailfind tailfin_agent)
(cd "$root" && cmake --preset dev --log-level=WARNING >/dev/null &&
  cmake --build --preset dev --parallel "$(nproc)" --target "${targets[@]}" >&2)
exec "$root/build/dev/soak/soak" "$@"
