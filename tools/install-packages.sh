#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing for building, and for each purpose given:
# demo, test, bench or ci. A folder lists what it needs in packages.txt; `a|b` means b where there
# is no a.
set -euo pipefail
cd "$(dirname "$0")/.."

lists() {
  find agent daemon format proto tools -name packages.txt
  for purpose in "$@"; do
    case $purpose in
      demo) echo tests/programs/java/packages.txt ;;
      test) find tests -name packages.txt -not -path 'tests/bench/*' -not -path 'tests/fuzz/*' ;;
      bench) find tests -name packages.txt -not -path 'tests/fuzz/*' ;;
      ci) find tests .ci -name packages.txt ;;
      *) echo "$0: '$purpose' is not demo, test, bench or ci" >&2 && return 2 ;;
    esac
  done
}

is_installed() {
  local package
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] && return
  done
  return 1
}

files=$(lists "$@")
missing=()
while read -r line; do
  IFS='|' read -ra choices <<<"$line"
  is_installed "${choices[@]}" || missing+=("$line")
done < <(xargs grep -hvE '^(#|$)' <<<"$files" | sort -u)
[[ ${#missing[@]} -gt 0 ]] || exit 0

as_root=(env DEBIAN_FRONTEND=noninteractive)
[[ $EUID == 0 ]] || as_root=(sudo "${as_root[@]}")
echo "Installing ${missing[*]}" >&2
"${as_root[@]}" apt-get update -qq >&2
packages=()
for line in "${missing[@]}"; do
  IFS='|' read -ra choices <<<"$line"
  for package in "${choices[@]}"; do
    [[ $(LC_ALL=C apt-cache policy "$package") != *'Candidate: '[0-9]* ]] || break
  done
  packages+=("$package")
done
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${packages[@]}" >&2
