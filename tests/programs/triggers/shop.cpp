// Each input line is a command and a number. Shop.java has the same ones, and says what they do.
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <iostream>
#include <stdexcept>
#include <string>
#include <tailfin/tailfin.hpp>
#include <thread>
#include <vector>

#include "tests/programs/cpu_time.hpp"

extern "C" void serve_in_c(uint64_t span);

namespace shop {

struct Order {
  int number;
};
TAILFIN_EVENT(Order, "shop.Order", number);

std::atomic<bool> is_blocked;
sem_t released;
uint64_t walks;

struct Shop {
  static void work() {}
  static void pause() {}
  static void proceed() {}
  static void fail() { throw std::runtime_error("as planned"); }

  static void block() {
    is_blocked = true;
    while (sem_wait(&released) != 0) {
    }
  }

  static void burn(int millis) { programs::SpinFor(millis * int64_t{1'000'000}); }

  static void serve(int millis) {
    work();
    tailfin::emit(Order{millis});
    millis < 0 ? block() : burn(millis);
  }

  static void left(uint64_t path, int depth) { turn(path, depth); }
  static void right(uint64_t path, int depth) { turn(path, depth); }
  static void turn(uint64_t path, int depth) {
    if (depth == 0) return work();
    (path % 2 == 0 ? left : right)(path / 2, depth - 1);
  }
};

void Request(uint64_t span, int millis) {
  const tailfin::ContextScope scope({0, 0xa0 + span, span});
  Shop::serve(millis);
}

void Work(int calls) {
  while (calls-- > 0) Shop::work();
}

void Fail() {
  try {
    Shop::fail();
  } catch (const std::runtime_error&) {
    return;
  }
}

template <class Run>
std::thread Start(const char* name, Run run) {
  return std::thread([=] {
    pthread_setname_np(pthread_self(), name);
    run();
  });
}

void Serve() {
  std::thread hanger;
  std::vector<std::string> kept;
  std::string command;
  for (int number = 0; std::cin >> command >> number; puts("done")) {
    if (command == "work") Work(number);
    if (command == "aside") Start("helper", [=] { Work(number); }).join();
    if (command == "pause") Shop::pause();
    if (command == "proceed") Shop::proceed();
    if (command == "fail") Fail();
    if (command == "burn") Shop::burn(number);
    if (command == "request") Request(number, 30);
    if (command == "c_request") serve_in_c(number);
    if (command == "grow") kept.emplace_back(static_cast<size_t>(number) << 20, 'x');
    while (command == "wander" && number-- > 0) Shop::turn(walks++, 24);
    if (command == "hang") {
      hanger = Start("hanger", [] { Request(9, -1); });
      while (!is_blocked.exchange(false)) usleep(1000);
    }
    if (command == "release") {
      sem_post(&released);
      hanger.join();
    }
  }
  if (hanger.joinable()) hanger.detach();
}

}  // namespace shop

int main() {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  pthread_setname_np(pthread_self(), "main");
  sem_init(&shop::released, 0, 0);
  puts("ready");
  shop::Serve();
}
