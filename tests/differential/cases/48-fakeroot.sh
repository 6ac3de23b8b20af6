# shellcheck shell=bash
# fakeroot, another preloaded library, which makes getuid and stat lie.

main() {
  busy bash execute_command_internal
  record fakeroot bash -c 'echo $$ >target && source gate' <<'TEXT'
for ((i = 0; i < 100000; i++)); do :; done
mknod device c 1 3
chown 12:34 device
tar --numeric-owner --mtime=@0 -cf result/archive.tar device
tar --numeric-owner -tvf result/archive.tar
TEXT
  prints '^c.* 12/34 '
}
