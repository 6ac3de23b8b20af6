// A linked program that does what each line of its input says, and answers with a line.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/time.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <functional>
#include <iostream>
#include <map>
#include <random>
#include <string>
#include <tailfin/tailfin.hpp>
#include <thread>
#include <vector>

namespace {

struct Step {
  std::int32_t writer;
  std::int64_t number;
  std::string_view text;
};
TAILFIN_EVENT(Step, "app.Step", writer, number, text);

struct Tick {
  std::int64_t number;
};
TAILFIN_EVENT(Tick, "app.Tick", number);

struct Empty {};
TAILFIN_EVENT(Empty, "app.Empty");

enum class Colour : std::uint8_t { kGreen = 200 };
struct Kinds {
  bool yes = true;
  std::int8_t tiny = -8;
  unsigned bits : 3;
  std::uint32_t unsigned32 = 4000000000;
  std::int64_t lowest = INT64_MIN;
  std::uint64_t highest = UINT64_MAX;
  float single = 0.5F;
  double real = -2.25;
  Colour colour = Colour::kGreen;
  std::string owned = std::string("a\0b", 3);
  const char* null = nullptr;
  char array[3] = {'x', 'y', 'z'};
  std::string_view empty = {};
};
TAILFIN_EVENT(Kinds, "app.Kinds", yes, tiny, bits, unsigned32, lowest, highest, single, real,
              colour, owned, null, array, empty);

std::int64_t Argument() {
  std::int64_t number = 0;
  std::cin >> number;
  return number;
}

// Mostly short; sometimes long enough for a trace id, and rarely for a block of several spans.
std::string_view TextFor(std::int64_t number) {
  static const std::string letters(40000, 'x');
  return std::string_view(letters).substr(0, number % 4096 == 1 ? 40000
                                             : number % 16 == 2 ? 300
                                                                : number % 13);
}

void Name(const std::string& name) { pthread_setname_np(pthread_self(), name.c_str()); }

std::int64_t EmitTicks(std::int64_t count) {
  static std::atomic<std::int64_t> next{0};
  std::int64_t committed = 0;
  while (count-- > 0) committed += tailfin::emit(Tick{next++});
  return committed;
}

// Events that do not compress.
std::int64_t EmitNoise(std::int64_t count) {
  static std::mt19937_64 random;
  std::int64_t committed = 0;
  while (count-- > 0) committed += tailfin::emit(Tick{static_cast<std::int64_t>(random())});
  return committed;
}

// Each writer numbers its committed events, and keeps its count in a file that outlives SIGKILL.
std::int64_t Flood(std::int64_t writers) {
  std::string path;
  std::cin >> path;
  const int fd = open(path.c_str(), O_RDWR | O_CREAT | O_TRUNC, 0600);
  if (ftruncate(fd, writers * 8) != 0) return -1;
  auto* counts = static_cast<volatile std::int64_t*>(
      mmap(nullptr, writers * 8, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
  for (int writer = 0; writer < writers; ++writer) {
    std::thread([=] {
      Name("writer-" + std::to_string(writer));
      for (std::int64_t number = 0, tries = 1;; ++tries) {
        if (tailfin::emit(Step{writer, number, TextFor(number)})) counts[writer] = ++number;
        if (tries % 256 == 0) usleep(50);
      }
    }).detach();
  }
  return writers;
}

std::int64_t ShortThreads(std::int64_t count) {
  std::int64_t committed = 0;
  for (std::int64_t index = 0; index < count; ++index) {
    std::thread([&] {
      Name("short-" + std::to_string(index));
      committed += tailfin::emit(Tick{index});
    }).join();
  }
  return committed;
}

std::int64_t ParkedThreads(std::int64_t count) {
  static std::atomic<std::int64_t> done{0}, committed{0};
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 256 << 10);
  const auto emit_and_park = [](void*) -> void* {
    Name("parked");
    committed += tailfin::emit(Empty{});
    for (++done;;) pause();
  };
  for (std::int64_t index = 0; index < count; ++index) {
    pthread_t thread;
    if (pthread_create(&thread, &small, emit_and_park, nullptr) != 0) return -1;
  }
  while (done < count) std::this_thread::yield();
  return committed;
}

// A timer's handler emits while the thread that it interrupts does.
std::int64_t EmitUnderSignals(std::int64_t signals) {
  static std::atomic<std::int64_t> handled{0}, committed{0};
  committed += tailfin::emit(Empty{});
  signal(SIGALRM, [](int) {
    committed += tailfin::emit(Empty{});
    ++handled;
  });
  itimerval timer{{0, 100}, {0, 100}};
  setitimer(ITIMER_REAL, &timer, nullptr);
  while (handled < signals) committed += EmitTicks(1);
  timer = {};
  setitimer(ITIMER_REAL, &timer, nullptr);
  return committed;
}

// Stops for its parent to single-step through the first event of a thread and a type.
std::int64_t EmitTraced(std::int64_t number) {
  const tailfin_field fields[] = {{"number", TAILFIN_INT64}};
  tailfin_type* const type = tailfin_define("app.Traced", 0, fields, 1);
  const tailfin_value value = tailfin_int(number);
  ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
  raise(SIGSTOP);
  tailfin_emit(type, &value);
  return raise(SIGUSR1);
}

std::int64_t EmitKinds(std::int64_t milliseconds) {
  TAILFIN_SCOPE("kinds");
  TAILFIN_SCOPE(__func__);
  usleep(milliseconds * 1000);
  Kinds kinds{};
  kinds.bits = 5;
  return tailfin::emit(kinds);
}

}  // namespace

int main() {
  const std::map<std::string, std::function<std::int64_t(std::int64_t)>> commands = {
      {"ticks", EmitTicks},    {"noise", EmitNoise},      {"flood", Flood},
      {"short", ShortThreads}, {"parked", ParkedThreads}, {"signals", EmitUnderSignals},
      {"traced", EmitTraced},  {"kinds", EmitKinds}};
  for (std::string command; std::cin >> command;) {
    std::cout << commands.at(command)(Argument()) << std::endl;
  }
  _exit(0);  // Threads may still be running.
}
