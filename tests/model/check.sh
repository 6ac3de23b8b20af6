#!/usr/bin/env bash
# Usage: check.sh MODEL
# Has Spin try every order of a model's accesses that Arm allows. Then it leaves out each of the
# model's orderings in turn, which must break it: so the model needs them all, and can fail.
set -euo pipefail
model=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

count_errors() {
  spin "-DLEFT_OUT=$1" -a "$model" >/dev/null
  cc -O0 -w -DSAFETY -o pan pan.c
  ./pan -w16 | sed -n 's/.*errors: \([0-9]*\).*/\1/p'
}

[[ $(count_errors 0) == 0 ]] || { spin -DLEFT_OUT=0 -t -p "$model"; exit 1; }
mapfile -t orderings < <(grep -oE 'ORDER\([0-9]+' "$model" | cut -d'(' -f2 | sort -u)
for ordering in "${orderings[@]}"; do
  [[ $(count_errors "$ordering") == 1 ]] || { echo "Nothing breaks without ordering $ordering." && exit 1; }
done
