# shellcheck shell=bash
# zstd with a pool of threads.

main() {
  busy zstd start_thread
  record zstd -T2 -15 -q -c gate < <(seq 400000)
  zstd -dc result/stdout | cmp - <(seq 400000)
}
