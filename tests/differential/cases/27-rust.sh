# shellcheck shell=bash
# A Rust program that overflows a thread's stack. The runtime reports that only if it found SIGSEGV
# unhandled at the start.

prepare() {
  rustc --crate-name workload -o workload - <<'TEXT'
fn descend(depth: u64) -> u64 { if depth == u64::MAX { 0 } else { descend(depth + 1) + 1 } }
fn main() {
    std::fs::read("gate").unwrap();
    println!("{}", (0..20_000_000u64).fold(0, |sum, n| (sum + n) % 1_000_003));
    std::thread::spawn(|| descend(0)).join().unwrap();
}
TEXT
}

main() {
  busy workload 'workload::main*'
  ulimit -c 0
  # shellcheck disable=SC2034 # `finish` reads it.
  expected_status=134
  record ./workload
  prints 'has overflowed its stack'
}
