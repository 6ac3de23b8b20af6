# shellcheck shell=bash
# Ruby: a timer of its own, fibers on small stacks, a rescued stack overflow and a fork.

main() {
  busy ruby rb_vm_exec
  busy ruby start_thread
  record ruby --disable-gems -e 'eval File.read("gate")' <<'TEXT'
def burn = (1..1_000_000).reduce { |sum, n| (sum + n) % 1_000_003 }
def descend = [1].each { descend }
p 2.times.map { Thread.new { burn } }.map(&:value)
p Fiber.new { Fiber.yield burn }.resume
begin; descend; rescue SystemStackError => error; p error.class; end
$stdout.flush
Process.wait(fork { burn; exit! 7 })
p $?.exitstatus
p trap("URG") { }, trap("WINCH") { }
TEXT
  prints SystemStackError
}
