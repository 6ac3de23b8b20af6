#!/usr/bin/env bash
# Checks the packages and the README's commands on a clean Debian 12, each in a fresh container.
set -euo pipefail

usage() {
  cat <<'TEXT'
Usage: sudo tools/check-clean-root.sh [--roots FOLDER] [--build FOLDER] [STEP...]
  deb       lint, install, record under systemd, purge, upgrade from the last release
  tarball   unpack with no package installed, and record
  readme    clone the last commit, then run tools/demo.sh and tools/test.sh
All three run by default. The first two pack the finished build in --build (build/release).
The roots are in --roots (build/roots); `pristine` is made once, and a failed step's root stays.
TEXT
}

project=$(realpath "$(dirname "$0")/..")
roots=$project/build/roots build=$project/build/release steps=()
while (($# > 0)); do
  case $1 in
    -h | --help) usage && exit ;;
    --roots) roots=$(realpath -m "${2:?needs a folder}") && shift ;;
    --build) build=$(realpath -m "${2:?needs a folder}") && shift ;;
    deb | tarball | readme) steps+=("$1") ;;
    *) usage >&2 && exit 2 ;;
  esac
  shift
done
((${#steps[@]} > 0)) || steps=(deb tarball readme)
[[ $EUID == 0 ]] || { echo "Making a root needs root; run this with sudo." >&2 && exit 2; }
if [[ ${steps[*]} != readme && ! -f $build/CPackConfig.cmake ]]; then
  echo "$build has no build; run tools/demo.sh, or name one with --build." >&2 && exit 2
fi

say() { printf '\n== %s\n' "$1"; }

# With nspawn's own filter of system calls there would be no perf events.
contain() {
  local options=(--quiet --directory "$root" --register=no --console=pipe --resolv-conf=copy-host)
  [[ -d /run/systemd/system ]] || options+=(--keep-unit)
  SYSTEMD_SECCOMP=0 systemd-nspawn "${options[@]}" --capability=CAP_IPC_LOCK "$@" </dev/null
}

# Puts the package of this CPack generator in /check, beside the scripts that run inside.
pack() {
  cp -r "$project/tests/clean_root" "$root/check"
  cpack --config "$build/CPackConfig.cmake" -G "$1" -B "$root/check"
}

check_deb() {
  pack DEB
  lintian --fail-on error,warning --allow-root "$root"/check/*.deb
  # Its own version may be this build's too, which would be no upgrade to apt.
  "$project/tools/build-released.sh"
  cpack --config "$project/build/released/build/CPackConfig.cmake" -G DEB -B "$root/check/released" \
    -D CPACK_DEBIAN_PACKAGE_VERSION=0~released
  contain --setenv=DEBIAN_FRONTEND=noninteractive sh -ec 'apt-get update -qq
    apt-get install -y -qq --no-install-recommends systemd >/dev/null'
  # systemd runs the script as a service, and then powers off.
  contain --boot -- systemd.run="'/bin/sh -c \"/check/deb.sh >/check/log 2>&1\"'" \
    systemd.run_success_action=exit systemd.run_failure_action=exit systemd.show_status=no || true
  cat "$root/check/log"
  [[ -e $root/check/passed ]]
}

check_tarball() {
  pack TGZ
  contain --as-pid2 /check/tarball.sh
}

check_readme() {
  git clone --quiet "file://$project" "$root/root/tailfin"
  contain --as-pid2 --chdir=/root/tailfin tools/demo.sh
  contain --as-pid2 --chdir=/root/tailfin tools/test.sh
}

"$project/tools/install-packages.sh" clean-root
if [[ ! -d $roots/pristine ]]; then
  say "Making a pristine root"
  mkdir -p "$roots"
  rm -rf --one-file-system "$roots/unfinished"
  debootstrap --variant=minbase bookworm "$roots/unfinished" >"$roots/debootstrap.log"
  mv "$roots/unfinished" "$roots/pristine"
fi

for step in "${steps[@]}"; do
  say "Step $step"
  root=$roots/$step
  rm -rf --one-file-system "$root"
  cp -a "$roots/pristine" "$root"
  "check_$step"
  rm -rf --one-file-system "$root"
done
say "Passed: ${steps[*]}"
