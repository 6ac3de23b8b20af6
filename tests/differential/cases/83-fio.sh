# shellcheck shell=bash
# fio, whose forked jobs share memory, and use glibc's asynchronous I/O with its helper threads.

main() {
  busy fio
  record fio --output-format=terse --output=report gate <<'TEXT'
[global]
size=8m
loops=6
rw=randwrite
verify=sha512
[forked]
ioengine=posixaio
iodepth=4
[mapped]
ioengine=mmap
TEXT
  cut -d ';' -f 3,5,6,47 report | grep 'forked;0;'
}
