# shellcheck shell=bash
# A crash that leaves a core, in which gdb must find the signal, the address and the stack.

prepare() { build_workload gcc; }

main() {
  busy workload Burn
  ulimit -c unlimited
  # shellcheck disable=SC2034 # `finish` reads it.
  expected_status=139
  record ./workload crash
  # shellcheck disable=SC2016 # The variable is gdb's.
  gdb -nx -batch -iex 'set debuginfod enabled off' -ex 'backtrace -frame-info short-location' \
    -ex 'print $_siginfo.si_code' -ex 'print $_siginfo._sifields._sigfault.si_addr' workload core* \
    >result/core 2>&1
  sed -E -i 's/0x[0-9a-f]{6,}/ADDRESS/g; s/(LWP |xstate.)[0-9]+/\1N/' result/core
  # The kernel lists all shared memory in a core as deleted files, and gdb warns of each.
  sed -i '/^$/d; /open file .memfd:tailfin/d' result/core
  grep -q 'signal SIGSEGV' result/core
}
