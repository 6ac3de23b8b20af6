#!/usr/bin/env bash
# Prints the folder of a JDK 25: TAILFIN_JDK25, or conda-forge's, which is installed on first use.
set -euo pipefail
jdk=${TAILFIN_JDK25:-${XDG_CACHE_HOME:-$HOME/.cache}/tailfin/jdk25}
if [[ ! -x $jdk/bin/java ]]; then
  if [[ -n ${TAILFIN_JDK25:-} ]] || ! command -v micromamba >/dev/null; then
    echo "There is no JDK 25 in $jdk; name one in TAILFIN_JDK25, or install micromamba." >&2
    exit 3
  fi
  micromamba create --quiet --yes --prefix "$jdk" --override-channels --channel conda-forge \
    openjdk=25 >&2
fi
echo "$jdk"
