#!/usr/bin/env bash
# Boots one of Debian's kernels in qemu, and runs the main job there from the tarball.
set -euo pipefail

usage() {
  cat <<'TEXT'
Usage: sudo tests/vm/run.sh 5.10|aarch64|aarch64-16k [SCRIPT]
  5.10         Debian 11 on x86-64
  aarch64      Debian 12 on aarch64. The core's tests run there too
  aarch64-16k  the same, on Debian 13's kernel with pages of 16 KiB
With a SCRIPT, the machine runs that in place of the job. It has no network.
TEXT
}

case ${1:-} in
  5.10) processor=x86_64 release=bullseye kernel=(bullseye linux-image-cloud-amd64) ;;
  aarch64) processor=aarch64 release=bookworm kernel=(bookworm linux-image-cloud-arm64) ;;
  aarch64-16k) processor=aarch64 release=bookworm kernel=(trixie linux-image-arm64-16k) ;;
  -h | --help) usage && exit ;;
  *) usage >&2 && exit 2 ;;
esac
script=${2:+$(realpath "$2")}
cd "$(dirname "$0")/../.."
# shellcheck source=packaging/portable/build.sh
. packaging/portable/build.sh
work=$PWD/build/vm-$1 system=build/roots/system-$release-$processor boot=build/roots/kernel-$1
root=$work/root

make_disk() {
  make_root "$system" "$processor" "$release" bash coreutils grep util-linux libc-bin busybox-static dash \
    openjdk-17-jre-headless redis-server
  cp -al "$system" "$root"
  mkdir -p "$root"/{check,opt/tailfin,proc,run,sys,tmp}
  tar -C "$root/opt/tailfin" -xf build/packages/tailfin-*-linux-"$processor".tar.gz --strip-components=1
  javac -source 11 -target 11 -Xlint:-options -d "$root/check" tests/clean_root/Busy.java
  cp tests/clean_root/job.sh tests/vm/guest.sh "$root/check"
  [[ -z $script ]] || cp "$script" "$root/check/command"
  "$tailfin" run --alloc 64k -o "$root/check/from-host.tfin" -- javac -d "$work" tests/clean_root/Spin.java
}

# They expect the sources and the build where those are here.
add_tests() {
  local programs
  mapfile -t programs < <(cut -d' ' -f1 tests/vm/aarch64-tests.txt)
  build_portably aarch64 "${programs[@]}"
  mkdir -p "$root$PWD/build/aarch64"
  cp -a build/aarch64/{bin,lib,programs,tests} "$root$PWD/build/aarch64"
  cp -a agent tests "$root$PWD"
  ln -s "$PWD/build/aarch64/tests" "$root/check/tests"
  cp tests/vm/aarch64-tests.txt "$root/check/tests.txt"
}

make_initial_disk() {
  local initial=$work/initial name file count=10
  make_root "$boot" "$processor" "${kernel[@]}"
  mkdir -p "$initial"/{bin,dev,modules,root}
  cp "$system/bin/busybox" "$initial/bin"
  install tests/vm/init.sh "$initial/init"
  for name in virtio virtio_ring virtio_pci{_legacy_dev,_modern_dev,} virtio_blk crc16 crc32c_generic mbcache \
    jbd2 ext4; do
    file=$(find "$boot" -name "$name.ko*")
    count=$((count + 1))
    [[ -z $file ]] || xzcat --force "$file" >"$initial/modules/$count.ko"
  done
  (cd "$initial" && find . | cpio --quiet -o -H newc) >"$work/initial.cpio"
}

tools/install-packages.sh vm
for wanted in $(printf '%s\n' x86_64 "$processor" | sort -u); do
  tools/package.sh "$wanted" >/dev/null
done
tailfin=build/x86_64/bin/tailfin
rm -rf --one-file-system "$work" && mkdir -p "$work"
make_disk
[[ $processor == x86_64 ]] || add_tests
make_initial_disk
mke2fs -q -t ext4 -d "$root" "$work/disk" 6G >/dev/null

machine=(-M q35 -cpu max) console=ttyS0
[[ $processor == x86_64 ]] || machine=(-M virt -cpu "max,pauth-impdef=on,sve256=on") console=ttyAMA0
"qemu-system-$processor" "${machine[@]}" -accel tcg -smp 2 -m 4G -nodefaults -nic none -display none \
  -serial stdio -no-reboot -kernel "$boot"/boot/vmlinuz-* -initrd "$work/initial.cpio" \
  -drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" -append "console=$console quiet panic=-1" </dev/null

debugfs -R "rdump /check $work" "$work/disk" 2>/dev/null
[[ -e $work/check/passed ]] || { echo "Failed; the machine's /check is in $work." >&2 && exit 1; }
[[ -n $script ]] || for file in "$work"/check/from-*.tfin; do
  "$tailfin" print "$file" --json | sha256sum | cmp - "$file.sum"
done
rm -rf --one-file-system "$work"
echo "Passed: $1"
