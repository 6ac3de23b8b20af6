#!/bin/busybox sh
# shellcheck shell=dash
# The first process of a virtual machine: it mounts the disk, runs the job there, and powers off.
/bin/busybox --install -s /bin
mount -t devtmpfs none /dev
# Kernels differ in which module needs which.
for module in /modules/* /modules/* /modules/*; do insmod "$module" 2>/dev/null; done
mount -t ext4 /dev/vda /root || poweroff -f
mount -t devtmpfs none /root/dev
mount -t proc none /root/proc
mount -t sysfs none /root/sys
mount -t cgroup2 none /root/sys/fs/cgroup
mkdir /root/dev/shm
ln -s /proc/self/fd /root/dev/fd
for folder in dev/shm run tmp; do mount -t tmpfs none "/root/$folder"; done
ip link set lo up
exec switch_root /root /bin/busybox sh -c \
  '/bin/bash /check/guest.sh && echo >/check/passed; /bin/busybox sync; /bin/busybox poweroff -f'
