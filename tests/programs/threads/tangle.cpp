// Threads that deadlock on pthread mutexes of several kinds, one that waits for a condition, and
// one that computes. The program ends with its input.
#include <pthread.h>
#include <unistd.h>

#include <barrier>
#include <condition_variable>
#include <cstdio>
#include <thread>

namespace {

std::barrier all_hold_one(7);
volatile unsigned sum;

pthread_mutex_t* MakeMutex(int type, int protocol, int robustness) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_settype(&attributes, type);
  pthread_mutexattr_setprotocol(&attributes, protocol);
  pthread_mutexattr_setrobust(&attributes, robustness);
  auto* const mutex = new pthread_mutex_t;
  pthread_mutex_init(mutex, &attributes);
  return mutex;
}

[[gnu::noinline]] void Transfer(const char* name, pthread_mutex_t* first, pthread_mutex_t* second) {
  pthread_setname_np(pthread_self(), name);
  pthread_mutex_lock(first);
  all_hold_one.arrive_and_wait();
  pthread_mutex_lock(second);
  sum = 0;
}

[[gnu::noinline]] void Idle() {
  pthread_setname_np(pthread_self(), "idle");
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable().wait(lock, [] { return false; });
}

[[gnu::noinline]] void Compute() {
  pthread_setname_np(pthread_self(), "busy");
  for (;;) sum = sum * 31 + 1;
}

}  // namespace

int main() {
  const auto plain = [] {
    return MakeMutex(PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_STALLED);
  };
  pthread_mutex_t* const account = plain();
  pthread_mutex_t* const ledger =
      MakeMutex(PTHREAD_MUTEX_RECURSIVE, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_STALLED);
  pthread_mutex_t* const shelf =
      MakeMutex(PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_t* const list =
      MakeMutex(PTHREAD_MUTEX_NORMAL, PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_STALLED);
  pthread_mutex_t* const own = plain();
  std::thread(Transfer, "pay", account, ledger).detach();
  std::thread(Transfer, "refund", ledger, account).detach();
  std::thread(Transfer, "stock", shelf, list).detach();
  std::thread(Transfer, "audit", list, shelf).detach();
  std::thread(Transfer, "twice", own, own).detach();
  std::thread(Transfer, "bystander", plain(), account).detach();
  std::thread(Idle).detach();
  std::thread(Compute).detach();
  all_hold_one.arrive_and_wait();
  puts("ready");
  fflush(stdout);
  while (getchar() != EOF) {
  }
  _exit(0);
}
