#!/bin/bash
# enter.sh FOLDER JDK TMP_OPTIONS COMMAND...
# Run as root of new mount and pid namespaces. Gives COMMAND a root that has only the system's
# programs, the JDK, FOLDER as /app and any FOLDER/run as /run/tailfin, with
# /dev and /dev/shm mounted as Docker does.
set -euo pipefail
app=$1 jdk=$2 tmp_options=$3
shift 3
PATH=$PATH:/usr/sbin:/sbin

root=$app/root
mount -t tmpfs -o mode=755 none "$root"
cd "$root"
mkdir -p app dev etc old proc run/tailfin tmp usr ".$jdk"
for name in bin lib lib64; do ln -s "usr/$name" "$name"; done
mount --rbind /usr usr
mount --rbind /etc etc
mount --rbind "$jdk" ".$jdk"
mount --rbind "$app" app
if [[ -d $app/run ]]; then mount --bind "$app/run" run/tailfin; fi
mount -t proc proc proc
mount -t tmpfs -o "mode=1777,$tmp_options" none tmp
mount -t tmpfs -o "mode=755,${DEV_OPTIONS:-rw}" none dev
if [[ -w dev ]]; then
  mkdir dev/shm
  mount -t tmpfs -o mode=1777,noexec none dev/shm
fi
pivot_root . old
cd /
umount --lazy --no-mtab /old
mount --no-mtab -o remount,bind,ro /
exec env -u TAILFIN_HOME "$@"
