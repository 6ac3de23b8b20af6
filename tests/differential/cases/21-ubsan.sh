# shellcheck shell=bash
# UndefinedBehaviorSanitizer, which reports a crash from its own handler.

prepare() { build_workload clang -fsanitize=undefined; }

main() {
  busy workload Burn
  outside_only
  export UBSAN_OPTIONS=symbolize=0
  # shellcheck disable=SC2034 # `finish` reads it.
  expected_status=1
  record ./workload crash
  normalize 's/==[0-9]+==/==N==/; s/0x[0-9a-f]{6,}/ADDRESS/g; s/ T[0-9]+/ TN/'
  prints 'SEGV on unknown address'
}
