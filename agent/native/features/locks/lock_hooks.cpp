#include "agent/native/features/locks/lock_hooks.hpp"

#include <pthread.h>
#include <threads.h>

#include <utility>

#include "agent/core/agent.hpp"
#include "agent/core/allocations.hpp"
#include "agent/core/stack.hpp"
#include "agent/platform/import_hooks.hpp"
#include "agent/platform/loader_watch.hpp"
#include "agent/platform/own_work.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::agent {
namespace {

// The arguments after the lock are those of a timeout, if the function has one.
using LockFunction = int(void* lock, uintptr_t second, uintptr_t third);
using TryFunction = int(void* lock);

enum class Timeout { kNone, kDeadline, kClockAndDeadline };

struct Kind {
  char lock[28];
  char try_lock[28];
  char type[20];
  Timeout timeout = Timeout::kNone;
};

constexpr Kind kKinds[] = {
    {"pthread_mutex_lock", "pthread_mutex_trylock", "pthread_mutex_t"},
    {"pthread_mutex_timedlock", "pthread_mutex_trylock", "pthread_mutex_t", Timeout::kDeadline},
    {"pthread_mutex_clocklock", "pthread_mutex_trylock", "pthread_mutex_t",
     Timeout::kClockAndDeadline},
    {"pthread_rwlock_rdlock", "pthread_rwlock_tryrdlock", "pthread_rwlock_t"},
    {"pthread_rwlock_timedrdlock", "pthread_rwlock_tryrdlock", "pthread_rwlock_t",
     Timeout::kDeadline},
    {"pthread_rwlock_clockrdlock", "pthread_rwlock_tryrdlock", "pthread_rwlock_t",
     Timeout::kClockAndDeadline},
    {"pthread_rwlock_wrlock", "pthread_rwlock_trywrlock", "pthread_rwlock_t"},
    {"pthread_rwlock_timedwrlock", "pthread_rwlock_trywrlock", "pthread_rwlock_t",
     Timeout::kDeadline},
    {"pthread_rwlock_clockwrlock", "pthread_rwlock_trywrlock", "pthread_rwlock_t",
     Timeout::kClockAndDeadline},
    {"mtx_lock", "mtx_trylock", "mtx_t"},
    {"mtx_timedlock", "mtx_trylock", "mtx_t", Timeout::kDeadline},
};

bool IsOfC(const Kind& kind) { return std::string_view(kind.type) == "mtx_t"; }

// All are stored before Import::Replace makes a hook reachable.
struct LockFunctions {
  std::atomic<LockFunction*> lock;
  std::atomic<TryFunction*> try_lock;
};
constinit std::array<LockFunctions, std::size(kKinds)> lock_functions{};
constinit std::atomic<EventType*> wait_type{nullptr};

constexpr wire::Ticks kOff = UINT64_MAX;
constinit std::atomic<wire::Ticks> threshold{kOff};  // Stored on the link thread; guards no data.
constinit ImportHooks lock_imports;

// Trying a robust mutex whose owner has died changes it, in ways that differ from locking it.
bool IsRobust(const void* mutex) {
  constexpr int kRobustBit = 16;
  const int* const kind = &static_cast<const pthread_mutex_t*>(mutex)->__data.__kind;
  return (__atomic_load_n(kind, __ATOMIC_RELAXED) & kRobustBit) != 0;
}

bool IsFree(const void* mutex) {
  const int* const word = &static_cast<const pthread_mutex_t*>(mutex)->__data.__lock;
  return __atomic_load_n(word, __ATOMIC_RELAXED) == 0;
}

// glibc refuses a wrong timeout even for some locks that are free, where trying would succeed.
bool IsValid(Timeout timeout, uintptr_t second, uintptr_t third) {
  if (timeout == Timeout::kNone) return true;
  const bool has_clock = timeout == Timeout::kClockAndDeadline;
  const clockid_t clock = has_clock ? static_cast<clockid_t>(second) : CLOCK_REALTIME;
  const auto* const deadline = reinterpret_cast<const timespec*>(has_clock ? third : second);
  return (clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC) &&
         (deadline == nullptr || (deadline->tv_nsec >= 0 && deadline->tv_nsec < 1'000'000'000));
}

[[gnu::noinline, gnu::cold]] void Record(const Kind& kind, const void* lock, wire::Ticks start,
                                         wire::Ticks end) {
  if (IsOwnWork()) return;
  const ErrnoKept errno_kept;
  Writer writer;
  if (!writer || !writer.IsThreadOn()) return;
  const wire::TraceId stack = TakeCallerStack(writer, __builtin_frame_address(0));
  const Value values[] = {Number(UseNamedClass(writer, kind.type)), Number(0),
                          Number(reinterpret_cast<uintptr_t>(lock))};
  writer.Emit(*wait_type, {start, end, stack}, values);
}

// A wait counts whether it ends with the lock or with its timeout.
[[gnu::noinline]] int Wait(void* lock, uintptr_t second, uintptr_t third, size_t kind) {
  const wire::ClockKind clock = Stream::Clock();
  const wire::Ticks start = wire::ReadTicks(clock);
  const int error = lock_functions[kind].lock.load(std::memory_order_relaxed)(lock, second, third);
  const wire::Ticks end = std::max(wire::ReadTicks(clock), start);
  const int timed_out = IsOfC(kKinds[kind]) ? +thrd_timedout : ETIMEDOUT;
  const bool has_waited = error == 0 || error == timed_out || error == EOWNERDEAD;
  if (has_waited && end - start >= threshold.load(std::memory_order_relaxed)) {
    Record(kKinds[kind], lock, start, end);
  }
  return error;
}

template <size_t kKind>
int LockHook(void* lock, uintptr_t second, uintptr_t third) {
  constexpr bool kMayBeRobust = std::string_view(kKinds[kKind].type) == "pthread_mutex_t";
  constexpr Timeout kTimeout = kKinds[kKind].timeout;
  static_assert(thrd_success == 0);
  if constexpr (kTimeout == Timeout::kNone) second = third = 0;  // They need not be saved.
  const auto& [take, try_to_take] = lock_functions[kKind];
  const bool is_robust = kMayBeRobust && IsRobust(lock);
  if (!IsValid(kTimeout, second, third) || (is_robust && IsFree(lock))) [[unlikely]] {
    return take.load(std::memory_order_relaxed)(lock, second, third);
  }
  if (!is_robust && try_to_take.load(std::memory_order_relaxed)(lock) == 0) [[likely]] {
    return 0;
  }
  return Wait(lock, second, third, kKind);
}

template <size_t... kIndexes>
std::vector<ImportHook> ChooseLockHooks(std::index_sequence<kIndexes...> /*unused*/) {
  const std::array<LockFunction*, std::size(kKinds)> replacements{LockHook<kIndexes>...};
  const void* const libc = FindLibraryFunction("gnu_get_libc_version").module;
  // Before glibc 2.34 that is libpthread, to which libc passes on a few calls.
  const void* const threads = FindLibraryFunction("pthread_tryjoin_np").module;
  std::vector<ImportHook> hooks;
  for (size_t kind = 0; kind < replacements.size(); ++kind) {
    const LibraryFunction lock = FindLibraryFunction(kKinds[kind].lock);
    const LibraryFunction try_lock = FindLibraryFunction(kKinds[kind].try_lock);
    // A library that stands in for only one of the two must go on seeing every call.
    const bool is_glibcs = lock.module == libc && try_lock.module == threads;
    if (lock.address == nullptr || (lock.module != try_lock.module && !is_glibcs)) continue;
    // Other libraries that have C's threads give their results other numbers.
    if (IsOfC(kKinds[kind]) && lock.module != threads) continue;
    lock_functions[kind].lock = reinterpret_cast<LockFunction*>(lock.address);
    lock_functions[kind].try_lock = reinterpret_cast<TryFunction*>(try_lock.address);
    hooks.push_back({kKinds[kind].lock, lock.address, reinterpret_cast<void*>(replacements[kind])});
  }
  return hooks;
}

// A process that is not being recorded may have entered a sandbox since the hooks were set.
void HookLocksIn(std::span<const dl_phdr_info> modules, size_t new_count) {
  if (Stream::Live() != nullptr) lock_imports.HookNewModules(modules, new_count);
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
    if (!AddLoadListener(HookLocksIn)) {
      Notify("this loader cannot be watched, so a new library's first lock waits are not seen");
    }
    lock_imports.Set(ChooseLockHooks(std::make_index_sequence<std::size(kKinds)>()));
    lock_imports.Refresh();
  }

  void Stop() override {
    threshold = kOff;
    lock_imports.Set({});
    RemoveLoadListener(HookLocksIn);
  }

  void Tick() override { lock_imports.Refresh(); }
};

constinit LockHooks lock_hooks;

}  // namespace

Component& NativeLockEvents() { return lock_hooks; }

}  // namespace tailfin::agent
