#!/usr/bin/env bash
# Checks the packages and the README's commands on clean Debian systems, each in a fresh container.
set -euo pipefail

usage() {
  cat <<'TEXT'
Usage: sudo tools/check-clean-root.sh [--roots FOLDER] [--debian 11|12|13] [STEP...]
  deb       lint, install, record under systemd, purge; on 12, upgrade from the last release
  rpm       install with rpm, and record
  tarball   unpack with no package installed, and record redis and a JVM
  glibc     record in bare roots of glibc 2.17 and 2.28, once
  readme    clone the last commit, then run tools/demo.sh and tools/test.sh; not on 11
All run by default, on all three releases. All but the last use what tools/package.sh makes.
The roots are in --roots (build/roots); a pristine one is made once, and a failed step's stays.
TEXT
}

project=$(realpath "$(dirname "$0")/..")
roots=$project/build/roots packages=$project/build/packages releases=(11 12 13) steps=()
declare -A code_names=([11]=bullseye [12]=bookworm [13]=trixie)
while (($# > 0)); do
  case $1 in
    -h | --help) usage && exit ;;
    --roots) roots=$(realpath -m "${2:?needs a folder}") && shift ;;
    --debian) [[ ${2:-} == 1[123] ]] || { usage >&2 && exit 2; } && releases=("$2") && shift ;;
    deb | rpm | tarball | glibc | readme) steps+=("$1") ;;
    *) usage >&2 && exit 2 ;;
  esac
  shift
done
((${#steps[@]} > 0)) || steps=(deb rpm tarball glibc readme)
[[ $EUID == 0 ]] || { echo "Making a root needs root; run this with sudo." >&2 && exit 2; }

say() { printf '\n== %s\n' "$1"; }

# With nspawn's own filter of system calls there would be no perf events.
contain() {
  local options=(--quiet --directory "$root" --register=no --console=pipe --resolv-conf=copy-host)
  [[ -d /run/systemd/system ]] || options+=(--keep-unit)
  SYSTEMD_SECCOMP=0 systemd-nspawn "${options[@]}" --capability=CAP_IPC_LOCK "$@" </dev/null
}

# Puts a package in /check, beside the scripts that run inside.
provide() {
  cp -r "$project/tests/clean_root" "$root/check"
  javac -source 11 -target 11 -Xlint:-options -d "$root/check" "$root"/check/*.java
  cp "$@" "$root/check"
}

check_deb() {
  provide "$packages"/*_amd64.deb
  if [[ $release == 12 ]]; then
    lintian --fail-on error,warning --allow-root "$root"/check/*.deb
    # Its own version may be this build's too, which would be no upgrade to apt.
    "$project/tools/build-released.sh"
    cpack --config "$project/build/released/build/CPackConfig.cmake" -G DEB -B "$root/check/released" \
      -D CPACK_DEBIAN_PACKAGE_VERSION=0~released
  fi
  contain --setenv=DEBIAN_FRONTEND=noninteractive sh -ec 'apt-get update -qq
    apt-get install -y -qq --no-install-recommends systemd >/dev/null'
  # systemd runs the script as a service, and then powers off.
  contain --boot -- systemd.run="'/bin/sh -c \"/check/deb.sh >/check/log 2>&1\"'" \
    systemd.run_success_action=exit systemd.run_failure_action=exit systemd.show_status=no || true
  cat "$root/check/log"
  [[ -e $root/check/passed ]]
}

check_rpm() {
  provide "$packages"/*.x86_64.rpm
  contain --as-pid2 /check/rpm.sh
}

check_tarball() {
  provide "$packages"/*-linux-x86_64.tar.gz
  contain --as-pid2 /check/tarball.sh
}

check_glibc() {
  unshare --mount "$project/tests/clean_root/old_glibc.sh" "$root/tmp" "$packages"/*-linux-x86_64.tar.gz
}

check_readme() {
  git clone --quiet "file://$project" "$root/root/tailfin"
  contain --as-pid2 --chdir=/root/tailfin tools/demo.sh
  contain --as-pid2 --chdir=/root/tailfin tools/test.sh
}

"$project/tools/install-packages.sh" clean-root
[[ ${steps[*]} == readme ]] || "$project/tools/package.sh" x86_64 >/dev/null
for release in "${releases[@]}"; do
  pristine=$roots/pristine-$release
  if [[ ! -d $pristine ]]; then
    say "Making a pristine Debian $release"
    mkdir -p "$roots"
    rm -rf --one-file-system "$roots/unfinished"
    debootstrap --variant=minbase "${code_names[$release]}" "$roots/unfinished" >"$roots/debootstrap.log"
    mv "$roots/unfinished" "$pristine"
  fi
  for step in "${steps[@]}"; do
    [[ $step-$release != readme-11 && ($step != glibc || $release == "${releases[0]}") ]] || continue
    say "Step $step on Debian $release"
    root=$roots/$step-$release
    rm -rf --one-file-system "$root"
    cp -a "$pristine" "$root"
    "check_$step"
    rm -rf --one-file-system "$root"
  done
done
say "Passed: ${steps[*]} on Debian ${releases[*]}"
