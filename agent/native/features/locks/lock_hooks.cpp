#include "agent/native/features/locks/lock_hooks.hpp"

#include <pthread.h>

#include "agent/core/agent.hpp"
#include "agent/core/allocations.hpp"
#include "agent/core/stack.hpp"
#include "agent/platform/import_hooks.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::agent {
namespace {

using LockFunction = int(void* lock);

struct Kind {
  std::string_view lock;
  std::string_view try_lock;
  std::string_view type;
};

constexpr size_t kMutex = 0;
constexpr Kind kKinds[] = {
    {"pthread_mutex_lock", "pthread_mutex_trylock", "pthread_mutex_t"},
    {"pthread_rwlock_rdlock", "pthread_rwlock_tryrdlock", "pthread_rwlock_t"},
    {"pthread_rwlock_wrlock", "pthread_rwlock_trywrlock", "pthread_rwlock_t"},
};

// All are stored before Import::Replace makes a hook reachable.
struct LockFunctions {
  std::atomic<LockFunction*> lock;
  std::atomic<LockFunction*> try_lock;
};
constinit std::array<LockFunctions, std::size(kKinds)> lock_functions{};
constinit std::atomic<EventType*> wait_type{nullptr};

constexpr wire::Ticks kOff = UINT64_MAX;
constinit std::atomic<wire::Ticks> threshold{kOff};  // Stored on the link thread; guards no data.

// Trying a robust mutex whose owner has died changes it, in ways that differ from locking it.
bool IsRobust(const void* mutex) {
  constexpr int kRobustBit = 16;
  const int* const kind = &static_cast<const pthread_mutex_t*>(mutex)->__data.__kind;
  return (__atomic_load_n(kind, __ATOMIC_RELAXED) & kRobustBit) != 0;
}

[[gnu::noinline, gnu::cold]] void Record(size_t kind, const void* lock, wire::Ticks start,
                                         wire::Ticks end, const void* hook_frame) {
  const ErrnoKept errno_kept;
  Writer writer;
  if (!writer || !writer.IsThreadOn()) return;
  const wire::TraceId stack = TakeCallerStack(writer, hook_frame);
  const Value values[] = {Number(UseNamedClass(writer, kKinds[kind].type)), Number(0),
                          Number(reinterpret_cast<uintptr_t>(lock))};
  writer.Emit(*wait_type, {start, end, stack}, values);
}

template <size_t kKind>
int Hook(void* lock) {
  const auto& [take, try_to_take] = lock_functions[kKind];
  if ((kKind != kMutex || !IsRobust(lock)) &&
      try_to_take.load(std::memory_order_relaxed)(lock) == 0) [[likely]] {
    return 0;
  }
  const wire::ClockKind clock = Stream::Clock();
  const wire::Ticks start = wire::ReadTicks(clock);
  const int error = take.load(std::memory_order_relaxed)(lock);
  const wire::Ticks end = std::max(wire::ReadTicks(clock), start);
  if (error == 0 && end - start >= threshold.load(std::memory_order_relaxed)) {
    Record(kKind, lock, start, end, __builtin_frame_address(0));
  }
  return error;
}

std::vector<ImportHook> ChooseHooks() {
  constexpr std::array<LockFunction*, std::size(kKinds)> kHooks{Hook<0>, Hook<1>, Hook<2>};
  std::vector<ImportHook> hooks;
  for (size_t kind = 0; kind < kHooks.size(); ++kind) {
    const LibraryFunction lock = FindLibraryFunction(kKinds[kind].lock);
    const LibraryFunction try_lock = FindLibraryFunction(kKinds[kind].try_lock);
    // A library that stands in for only one of the two must go on seeing every call.
    if (lock.address == nullptr || lock.module != try_lock.module) continue;
    lock_functions[kind].lock = reinterpret_cast<LockFunction*>(lock.address);
    lock_functions[kind].try_lock = reinterpret_cast<LockFunction*>(try_lock.address);
    hooks.push_back({kKinds[kind].lock, lock.address, reinterpret_cast<void*>(kHooks[kind])});
  }
  return hooks;
}

class LockHooks final : public Component {
 public:
  void Configure(const settings::Settings& settings) override {
    using wire::FieldKind;
    if (!settings.lock_threshold) return Stop();
    wait_type = RegisterType(
        {"jdk.JavaMonitorEnter", "Java Monitor Blocked", wire::kHasDuration | wire::kHasStack},
        {{"monitorClass", FieldKind::kClass},
         {"previousOwner", FieldKind::kThread},
         {"address", FieldKind::kUnsignedLong}});
    if (wait_type == nullptr) return;
    threshold = Stream::Live()->TicksIn(*settings.lock_threshold);
    hooks_.Set(ChooseHooks());
  }

  void Stop() override {
    threshold = kOff;
    hooks_.Set({});
  }

  void Tick() override { hooks_.Refresh(); }

 private:
  ImportHooks hooks_;
};

constinit LockHooks lock_hooks;

}  // namespace

Component& NativeLockEvents() { return lock_hooks; }

}  // namespace tailfin::agent
