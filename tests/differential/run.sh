#!/usr/bin/env bash
# Runs real programs plain and recorded, and fails on any difference. See docs/differential.md.
set -euo pipefail
here=$(dirname "$(realpath "$0")")

purpose=differential for_building=(test)
for word in "$@"; do
  case $word in
    --quick) purpose=differential-quick ;;
    --prefix | --prefix=*) for_building=() ;;
    -h | --help | --list) purpose= && break ;;
  esac
done
[[ -z $purpose ]] || "$here/../../tools/install-packages.sh" "$purpose" "${for_building[@]}"

PYTHONPATH=$here exec /usr/bin/python3 -B -m runner "$@"
