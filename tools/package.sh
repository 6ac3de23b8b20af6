#!/usr/bin/env bash
# Makes the packages that run on other systems than this one. Run it on Debian 12 for x86-64.
set -euo pipefail

usage() {
  cat <<'TEXT'
Usage: tools/package.sh [x86_64] [aarch64]
Makes a tarball, a .deb, an .rpm and a container image for each processor named, or for both, in
build/packages. It needs micromamba, with which it gets two old versions of glibc from conda-forge.
TEXT
}

cd "$(dirname "$0")/.."
# shellcheck source=packaging/portable/build.sh
. packaging/portable/build.sh
(($# > 0)) || set -- x86_64 aarch64
for processor in "$@"; do
  case $processor in
    -h | --help) usage && exit ;;
    x86_64 | aarch64) ;;
    *) usage >&2 && exit 2 ;;
  esac
done

tools/install-packages.sh package
for processor in "$@"; do
  build_portably "$processor" tailfin_manual tailfin_agent tailfin_context_jar
  cpack --config "build/$processor/CPackConfig.cmake" -B build/packages >"build/$processor/cpack.log" ||
    { cat "build/$processor/cpack.log" >&2 && exit 1; }
  packaging/portable/make-image.sh "$processor" build/packages/tailfin-*-linux-"$processor".tar.gz
done
rm -rf build/packages/_CPack_Packages
ls build/packages/*
