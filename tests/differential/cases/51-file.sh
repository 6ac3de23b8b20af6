# shellcheck shell=bash
# file, which forks decompressors, and has a seccomp filter where it is built with one.

prepare() { seq 20000 | tee text | xz >text.xz; }

main() {
  busy file 'libmagic*'
  record file -n -z -f gate < <(for _ in {1..40}; do printf '%s\n' text text.xz /bin/ls; done)
  prints 'XZ compressed'
}
