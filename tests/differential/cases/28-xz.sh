# shellcheck shell=bash
# xz, whose workers block every signal.
# Tags: quick

main() {
  busy xz start_thread
  record xz -T2 -4 --block-size=500k -c gate < <(seq 500000)
  xz -dc result/stdout | cmp - <(seq 500000)
}
