#!/usr/bin/env bash
# Installs the Debian or Ubuntu packages that are missing for building, and for each purpose given:
# demo, test, bench, ci, package, clean-root, vm, incidents, differential or differential-quick.
# A folder lists what it needs in packages.txt; `a|b` means b where there is no a. No service is
# started.
set -euo pipefail
cd "$(dirname "$0")/.."

# The lists for the tests, less those in the folders given.
test_lists() {
  local folder skipped=()
  for folder in clean_root differential incidents vm "$@"; do skipped+=(-not -path "tests/$folder/*"); done
  find tests -name packages.txt "${skipped[@]}"
}

lists() {
  find agent common daemon format packaging proto tools -name packages.txt -not -path '*/portable/*'
  for purpose in "$@"; do
    case $purpose in
      demo) ;;
      test) test_lists bench fuzz ;;
      bench) test_lists fuzz ;;
      ci) test_lists && echo .ci/packages.txt tests/differential/quick-packages.txt ;;
      package) echo packaging/portable/packages.txt ;;
      vm) echo {packaging/portable,tests/vm}/packages.txt ;;
      clean-root) echo tests/clean_root/packages.txt ;;
      differential) echo tests/differential/{quick-,}packages.txt ;;
      differential-quick) echo tests/differential/quick-packages.txt ;;
      incidents) echo tests/incidents/packages.txt ;;
      *)
        echo "$0: '$purpose' is not demo, test, bench, ci, package, clean-root, vm, incidents," \
          "differential or differential-quick" >&2
        return 2
        ;;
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
    [[ ${#choices[@]} -gt 1 && $(LC_ALL=C apt-cache policy "$package") != *'Candidate: '[0-9]* ]] || break
  done
  packages+=("$package")
done

# A server's package starts it unless this script forbids that. The machine's own is put back.
policy=/usr/sbin/policy-rc.d
saved_policy=$policy.before-tailfin
restore_policy() {
  "${as_root[@]}" rm -f "$policy"
  [[ ! -e $saved_policy && ! -L $saved_policy ]] || "${as_root[@]}" mv "$saved_policy" "$policy"
}
if [[ -e $saved_policy || -L $saved_policy ]]; then
  echo "$0: another install is running or was killed; if none runs, move $saved_policy to $policy" >&2
  exit 1
fi
[[ ! -e $policy && ! -L $policy ]] || "${as_root[@]}" mv "$policy" "$saved_policy"
trap restore_policy EXIT
printf '#!/bin/sh\nexit 101\n' | "${as_root[@]}" install -m 755 /dev/stdin "$policy"
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${packages[@]}" >&2
