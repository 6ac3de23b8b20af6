#!/usr/bin/env bash
# Usage: set-up.sh PREFIX [TARBALL [SHA256]]
# Installs Tailfin for action.yml: from the path or URL of a tarball, or else from these sources.
set -euo pipefail
prefix=$1 tarball=${2:-} checksum=${3:-}
project=$(realpath "$(dirname "$0")/..")
mkdir -p "$prefix"

if [[ -z $tarball ]]; then
  "$project/tools/install-packages.sh"
  cmake -S "$project" --preset release --log-level=WARNING
  cmake --build "$project/build/release" --parallel "$(nproc)"
  cmake --install "$project/build/release" --prefix "$prefix" >/dev/null
  exit
fi
if [[ $tarball == *://* ]]; then
  curl --fail --silent --show-error --location --output "$prefix/download" --url "$tarball"
  tarball=$prefix/download
fi
found=$(sha256sum <"$tarball" | cut -d' ' -f1)
if [[ -n $checksum && ${checksum,,} != "$found" ]]; then
  echo "$0: the tarball's checksum is $found, and not $checksum" >&2 && exit 1
fi
tar -C "$prefix" --strip-components=1 -xzf - <"$tarball"
rm -f "$prefix/download"
