// Crashes in the way that its argument names, once two other threads wait and a third computes.
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <cassert>
#include <fstream>
#include <future>
#include <string>
#include <thread>

namespace {

volatile unsigned sum;
std::mutex held;

struct Tagged {
  virtual ~Tagged() = default;
  long tag = 0;
};
struct OwnError : Tagged, virtual std::exception {
  const char* what() const noexcept override { return "the ledger is out of balance"; }
};

void Start(const char* name, void (*work)(), char state) {
  static std::atomic<pid_t> id;
  id = 0;
  std::thread([=] {
    prctl(PR_SET_NAME, name);
    id = gettid();
    work();
  }).detach();
  for (std::string stat; stat.find(std::string(") ") + state) == std::string::npos;
       std::this_thread::yield()) {
    std::getline(std::ifstream("/proc/self/task/" + std::to_string(id) + "/stat"), stat);
  }
}

}  // namespace

extern "C" {

[[gnu::noinline]] void await_order() { sum = pause(); }
[[gnu::noinline]] void take_lock() {
  held.lock();
  sum = 0;
}
[[gnu::noinline]] void compute() {
  for (;;) sum = sum * 31 + 1;
}
[[gnu::noinline]] unsigned recurse(unsigned depth) {
  if (depth != 0) sum = recurse(depth + 1);
  return sum;
}
[[gnu::noinline]] void begin_recursion() { sum = recurse(1); }
}

// NOLINTNEXTLINE(bugprone-exception-escape): An uncaught exception is one of its ways to crash.
int main(int argc, char** argv) {
  held.lock();
  Start("orders", await_order, 'S');
  Start("locker", take_lock, 'S');
  Start("busy", compute, 'R');
  const std::string how = argc > 1 ? argv[1] : "";
  if (how == "throw") throw std::out_of_range("no account 7");
  if (how == "own") throw OwnError();
  if (how == "again")
    std::rethrow_exception(std::make_exception_ptr(std::runtime_error("passed on")));
  if (how == "number") throw 7;
  if (how == "trap") asm volatile("int3");
  if (how == "overflow") begin_recursion();
  assert(how != "assert");
  abort();
}
