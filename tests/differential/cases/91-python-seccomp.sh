# shellcheck shell=bash
# Python, which loads libseccomp late and then allows itself only the calls that it still needs.

main() {
  busy python3 '*.<module>|_PyEval_EvalFrameDefault' # From outside, and from inside.
  record python3 -c 'exec(open("gate").read())' <<'TEXT'
import ctypes, os
sum(range(20000000))
library = ctypes.CDLL("libseccomp.so.2")
library.seccomp_init.restype = ctypes.c_void_p
kill_process, allow = 0x80000000, 0x7fff0000
rules = ctypes.c_void_p(library.seccomp_init(kill_process))
for name in b"write brk mmap munmap exit_group".split():
    library.seccomp_rule_add(rules, allow, library.seccomp_syscall_resolve_name(name), 0)
assert library.seccomp_load(rules) == 0
os.write(1, b"confined: %d\n" % sum(range(20000000)))
os._exit(0)
TEXT
  prints '^confined: '
}
