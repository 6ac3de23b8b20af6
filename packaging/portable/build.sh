# shellcheck shell=bash
# The steps of a portable build, for scripts that run in the project's folder.

# make_root FOLDER PROCESSOR RELEASE PACKAGE... unpacks Debian's packages, and runs none of them.
# It prefers the release's own versions, since an old release's security updates are taken away.
make_root() {
  local folder=$1 architecture=${2/x86_64/amd64} release=$3 link
  [[ ! -d $folder ]] || return 0
  mkdir -p "$(dirname "$folder")"
  rm -rf --one-file-system "$folder.unfinished"
  mmdebstrap --quiet --variant=extract --arch="${architecture/aarch64/arm64}" --include="${*:4}" \
    --aptopt="APT::Default-Release \"$release\"" "$release" "$folder.unfinished"
  # An absolute link would lead the linker out of the root.
  while read -r link; do
    ln -sfnr "$folder.unfinished$(readlink "$link")" "$link"
  done < <(find "$folder.unfinished"/{,usr/}lib/ -name '*.so*' -lname '/*')
  mv "$folder.unfinished" "$folder"
}

# old_glibc PROCESSOR VERSION prints the path of a root that has it.
old_glibc() {
  local folder=$PWD/build/roots/glibc-$2-$1
  if [[ ! -d $folder ]]; then
    command -v micromamba >/dev/null ||
      { echo "$0: this needs micromamba on the PATH; see https://mamba.readthedocs.io" >&2 && return 2; }
    micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge \
      "sysroot_linux-${1/x86_64/64}=$2" >&2 || return
  fi
  echo "$folder/$1-conda-linux-gnu/sysroot"
}

# build_portably PROCESSOR TARGET... builds in build/PROCESSOR.
build_portably() {
  local processor=$1 options=() libraries agent programs
  if [[ $processor == aarch64 ]]; then
    mapfile -t libraries < <(find common format tools tests/packages.txt -name packages.txt \
      -exec grep -hoE '^z?lib[^|]+' {} +)
    make_root build/roots/libraries-aarch64 aarch64 bookworm libbz2-dev libstdc++-12-dev "${libraries[@]}"
    options=(--toolchain cmake/aarch64.cmake -D "TAILFIN_TARGET_ROOT=$PWD/build/roots/libraries-aarch64"
      -D TAILFIN_TESTS=ON)
  fi
  agent=$(old_glibc "$processor" 2.17)
  programs=$(old_glibc "$processor" 2.28)
  cmake --preset release -B "build/$processor" --log-level=WARNING --no-warn-unused-cli "${options[@]}" \
    -D "TAILFIN_AGENT_SYSROOT=$agent" -D "TAILFIN_PROGRAM_SYSROOT=$programs" >/dev/null
  cmake --build "build/$processor" --parallel "$(nproc)" --target "${@:2}"
}
