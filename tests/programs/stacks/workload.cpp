// Uses CPU in stacks of many shapes. It reads commands, one a line, and answers each when done.
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "tests/programs/cpu_time.hpp"

namespace workload {

using programs::RepeatFor;

constexpr int64_t kSpinNanos = 150'000'000;
volatile uint64_t sink;
void* plugin;

[[gnu::noinline]] void Spin() {
  RepeatFor(kSpinNanos, [] {
    for (int round = 0; round < 1'000'000; ++round) sink = round;
  });
}

[[gnu::noinline]] void Recurse(int depth) {
  depth > 1 ? Recurse(depth - 1) : Spin();
  sink = 0;
}

// An over-aligned local beside one of variable size makes GCC realign the stack.
[[gnu::noinline]] void Realigned(size_t size) {
  alignas(64) char aligned[64];
  void* const variable = alloca(size);
  asm volatile("" : : "r"(aligned), "r"(variable) : "memory");
  Spin();
  sink = 0;
}

[[gnu::noinline]] void Handler(int) {
  Recurse(1);
  sink = 0;
}

[[gnu::noinline]] void InHandler() {
  static std::vector<char> memory(1 << 16);
  const stack_t stack{memory.data(), 0, memory.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_handler = Handler;
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGUSR1, &action, nullptr);
  sink = raise(SIGUSR1);
}

void InCoroutine() {
  std::vector<char> memory(1 << 16);
  ucontext_t caller;
  ucontext_t coroutine;
  getcontext(&coroutine);
  coroutine.uc_stack = {memory.data(), 0, memory.size()};
  coroutine.uc_link = &caller;
  makecontext(
      &coroutine, [] { Recurse(2); }, 0);
  swapcontext(&caller, &coroutine);
}

// Calls Spin from generated code that is listed in a perf map.
[[gnu::noinline]] void ThroughGeneratedCode(std::string_view code, uint64_t frame_pointer) {
  void* const memory =
      mmap(nullptr, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(memory, code.data(), code.size());
  std::ofstream("/tmp/perf-" + std::to_string(getpid()) + ".map", std::ios::app)
      << memory << ' ' << std::hex << code.size() << " JS:*generated app.js:1:1\n";
  reinterpret_cast<void (*)(void (*)(), uint64_t)>(memory)(Spin, frame_pointer);
  sink = 0;
}

// push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret
constexpr std::string_view kKeepsFramePointer = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
// The same with mov %rsi, %rbp
constexpr std::string_view kSetsFramePointer = "\x55\x48\x89\xf5\xff\xd7\x5d\xc3";

void WithWildFramePointers() {
  const auto forbidden = reinterpret_cast<uint64_t>(
      mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::thread([=] {
    for (const uint64_t wild : {forbidden, uint64_t{0x7ffffffff000}, ~uint64_t{31}}) {
      ThroughGeneratedCode(kSetsFramePointer, wild);
    }
  }).join();
}

uint64_t CallPlugin(void* handle, uint64_t rounds) {
  return reinterpret_cast<uint64_t (*)(uint64_t)>(dlsym(handle, "plugin_work"))(rounds);
}

// Everything that takes a lock of the loader, the allocator or the C++ unwinder, all at once.
void Contend(const std::string& path) {
  const std::function<void()> jobs[] = {
      [] {
        try {
          throw std::runtime_error("thrown");
        } catch (const std::exception& error) {
          sink = strlen(error.what());
        }
      },
      [] {
        void* frames[32];
        sink = backtrace(frames, 32);
      },
      [&] {
        void* const handle = dlopen(path.c_str(), RTLD_LAZY);
        sink = CallPlugin(handle, 2000);
        dlclose(handle);
      },
      [] { dl_iterate_phdr([](dl_phdr_info*, size_t, void*) { return 0; }, nullptr); },
      [] {
        void* volatile block = malloc(1 + sink % 100'000);
        free(block);
      }};
  std::vector<std::jthread> threads;
  for (const auto& job : jobs) {
    threads.emplace_back([&] {
      RepeatFor(2 * kSpinNanos, [&] {
        for (int round = 0; round < 100; ++round) job();
      });
    });
  }
}

std::string Run(const std::string& command, const std::string& argument) {
  if (command == "recurse") Recurse(std::stoi(argument));
  if (command == "realigned") Realigned(argument.size() + 16);
  if (command == "handler") InHandler();
  if (command == "coroutine") InCoroutine();
  if (command == "thread") std::thread(Recurse, 1).join();
  if (command == "generated") ThroughGeneratedCode(kKeepsFramePointer, 0);
  if (command == "wild") WithWildFramePointers();
  if (command == "contend") Contend(argument);
  if (command == "clock") {
    RepeatFor(kSpinNanos, [] {
      timespec now{};
      for (int round = 0; round < 10'000; ++round) clock_gettime(CLOCK_MONOTONIC, &now);
    });
  }
  if (command == "work") {
    prctl(PR_SET_NAME, argument.c_str());
    std::thread([] { RepeatFor(kSpinNanos, [] { sink = CallPlugin(plugin, 100'000); }); }).join();
  }
  if (command == "unload") dlclose(plugin);
  if (command == "load") {
    plugin = dlopen(argument.c_str(), RTLD_NOW);
    return std::to_string(reinterpret_cast<uint64_t>(dlsym(plugin, "plugin_work")));
  }
  return "done";
}

}  // namespace workload

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    const size_t space = std::min(line.find(' '), line.size());
    const std::string argument = line.substr(std::min(space + 1, line.size()));
    std::cout << workload::Run(line.substr(0, space), argument) << std::endl;
  }
  unlink(("/tmp/perf-" + std::to_string(getpid()) + ".map").c_str());
}
