// Tailfin's API, and the floor: the least that a timestamped event in shared memory can cost.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <iostream>
#include <tailfin/tailfin.hpp>

#include "format/wire/clock.hpp"
#include "tests/bench/events/batches.hpp"

namespace tailfin::bench {
namespace {

struct Request {
  int64_t value;
  int32_t count;
  std::string_view name;
};
TAILFIN_EVENT(Request, "bench.Request", value, count, name);

struct Numbers {
  int64_t value;
  int32_t count;
  int64_t name;
};
TAILFIN_EVENT(Numbers, "bench.Numbers", value, count, name);

// A ring of fixed records with one writer, inlined, and a second process that copies them out.
class Floor {
 public:
  Floor()
      : ring_(static_cast<Ring*>(mmap(nullptr, sizeof(Ring), PROT_READ | PROT_WRITE,
                                      MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0))) {
    ring_->is_on = true;
    reader_ = _Fork();
    if (reader_ == 0) Read();
  }
  Floor(const Floor&) = delete;
  Floor& operator=(const Floor&) = delete;
  ~Floor() {
    ring_->is_on = false;
    waitpid(reader_, nullptr, 0);
    munmap(ring_, sizeof(Ring));
  }

  void Emit(int64_t index) {
    if (!ring_->is_on.load(std::memory_order_relaxed)) return;
    while (written_ == limit_) limit_ = ring_->read.load(std::memory_order_acquire) + kCapacity;
    Record& record = ring_->records[written_ % kCapacity];
    record.ticks = wire::ReadTicks(wire::ClockKind::kCycleCounter);
    record.value = Payload(index);
    record.count = static_cast<int32_t>(index & 1023);
    record.type = 1;
    memcpy(record.name, kNames[index & 3].data(), sizeof record.name);
    ring_->written.store(++written_, std::memory_order_release);
  }

 private:
  struct Record {
    uint64_t ticks;
    int64_t value;
    int32_t count;
    int32_t type;
    char name[8];
  };
  static constexpr uint64_t kCapacity = (8 << 20) / sizeof(Record);
  struct Ring {
    alignas(128) std::atomic<bool> is_on;
    alignas(128) std::atomic<uint64_t> written;  // Emit releases records to Read.
    alignas(128) std::atomic<uint64_t> read;     // Read releases their places to Emit.
    alignas(128) Record records[kCapacity];
  };

  [[noreturn]] void Read() {
    for (uint64_t read = 0; ring_->is_on; usleep(200)) {
      for (const uint64_t end = ring_->written.load(std::memory_order_acquire); read < end;
           ++read) {
        Record copy = ring_->records[read % kCapacity];
        asm volatile("" : : "r"(&copy) : "memory");
      }
      ring_->read.store(read, std::memory_order_release);
    }
    _exit(0);
  }

  Ring* ring_;
  pid_t reader_;
  uint64_t written_ = 0;
  uint64_t limit_ = 0;
};

void Measure(const std::string& name, int64_t batches) {
  if (name == "emit") {
    TimeBatches(batches, [](int64_t index) {
      emit(Request{Payload(index), static_cast<int32_t>(index & 1023), kNames[index & 3]});
    });
  } else if (name == "numbers") {
    TimeBatches(batches, [](int64_t index) {
      emit(Numbers{Payload(index), static_cast<int32_t>(index & 1023), index & 3});
    });
  } else if (name == "scope") {
    TimeBatches(batches, [](int64_t) { TAILFIN_SCOPE("bench.Scope"); });
  } else if (name == "floor") {
    Floor floor;
    TimeBatches(batches, [&](int64_t index) { floor.Emit(index); });
  } else {
    Floor floor;
    TimeBatches(batches, [&](int64_t index) {
      floor.Emit(index);
      floor.Emit(index);
    });
  }
}

}  // namespace
}  // namespace tailfin::bench

int main() {
  std::string name;
  for (int64_t batches = 0; std::cin >> name >> batches;) tailfin::bench::Measure(name, batches);
}
