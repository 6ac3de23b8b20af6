#!/usr/bin/env bash
# Usage: old_glibc.sh ROOT TARBALL
# Records a program in bare roots that have only the oldest glibc: 2.17 for the agent, which a
# tailfin outside loads, and 2.28 for the programs too.
set -euo pipefail
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND" >&2' ERR
work=$1 tarball=$2
cd "$(dirname "$0")/../.."
# shellcheck source=packaging/portable/build.sh
. packaging/portable/build.sh

for version in 2.17 2.28; do
  system=$(old_glibc x86_64 $version) root=$work/$version
  mkdir -p "$root"/{dev,proc,tmp,opt/tailfin}
  cp -aL "$system/lib64" "$root"
  tar -C "$root/opt/tailfin" -xf "$tarball" --strip-components=1
  cc -O1 --sysroot="$system" -B"$system/usr/lib64" -L"$system/lib64" tests/clean_root/old_program.c -o "$root/program"
  mount -t proc none "$root/proc" && mount --bind /dev "$root/dev"
done
export PATH=$work/2.28/opt/tailfin/bin:$PATH TAILFIN_HOME=$work/home
has() { tailfin print "$1" --events "$2" 2>/dev/null | grep "at $3" >/dev/null; }

echo "-- glibc 2.17"
trap 'kill -KILL $(jobs -p) 2>/dev/null || true' EXIT
coproc { exec chroot "$work/2.17" /program; }
pid=$COPROC_PID input=${COPROC[1]}
read -r <&"${COPROC[0]}"
tailfin attach "$pid" --agent --alloc 64k --trace Work --callers --duration 3s -o "$work/a.tfin" 2>&1 | tee "$work/said"
[[ $(<"$work/said") != *"not traced"* ]]
for type in ExecutionSample ObjectAllocationSample MethodTrace; do has "$work/a.tfin" $type main; done
exec {input}>&-
wait "$pid"
tailfin daemon stop

echo "-- glibc 2.28"
status=0
sleep 2 | TAILFIN_HOME=/tmp/home chroot "$work/2.28" /opt/tailfin/bin/tailfin run --alloc 64k -o /tmp/b.tfin -- /program abort ||
  status=$?
[[ $status == 134 ]]
for type in ExecutionSample ObjectAllocationSample FatalSignal; do has "$work/2.28/tmp/b.tfin" $type main; done
