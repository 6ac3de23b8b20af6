#!/usr/bin/env bash
# make-image.sh PROCESSOR TARBALL writes a container image beside the tarball, for `podman load` or
# `docker load`. Its one layer has Tailfin, glibc and BusyBox, so it needs no base image.
set -euo pipefail
processor=$1 tarball=$(realpath "$2")
cd "$(dirname "$0")/../.."
# shellcheck source=packaging/portable/build.sh
. packaging/portable/build.sh

base=build/roots/image-$processor work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
make_root "$base" "$processor" bookworm libc6 busybox
mkdir -p "$work"/root/{etc,run,usr/local,var/lib} && mkdir -m 1777 "$work/root/tmp"
tar -C "$base" -c --exclude=./{dev,etc,tmp,var,usr/share/man} --exclude=gconv . | tar -C "$work/root" -x
ln -s busybox "$work/root/bin/sh"
tar -C "$work/root/usr/local" -xf "$tarball" --strip-components=1
tar -C "$work/root" --sort=name --owner=0 --group=0 --numeric-owner -cf "$work/layer.tar" .

version=$(basename "$tarball" | cut -d- -f2) architecture=${processor/x86_64/amd64}
cat >"$work/config.json" <<JSON
{"architecture": "${architecture/aarch64/arm64}", "os": "linux",
 "config": {"Env": ["PATH=/usr/local/bin:/bin"], "Cmd": ["tailfind", "--system"],
            "Labels": {"org.opencontainers.image.licenses": "Apache-2.0",
                       "org.opencontainers.image.version": "$version"}},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$work/layer.tar" | cut -d' ' -f1)"]}}
JSON
echo '[{"Config": "config.json", "RepoTags": ["localhost/tailfin:'"$version"'"], "Layers": ["layer.tar"]}]' \
  >"$work/manifest.json"
tar -C "$work" -cf "${tarball%-linux-*}-image-$processor.tar" manifest.json config.json layer.tar
