#include "agent/platform/signal_stack.hpp"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "agent/platform/own_memory.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::agent {
namespace {

// Stacks share mappings, of which a process may have only so many. Untouched, they cost nothing.
// A signal frame takes up to 11 KiB, and a sample 3 KiB.
constexpr size_t kStackSize = 28 << 10;
constexpr size_t kStacksPerSlab = 4;
constexpr size_t kMaxStacks = 4096;
constexpr pid_t kKeptForGood = -1;

constinit std::atomic<bool> is_wanted{false};     // A hint to starting threads; it guards no data.
constinit std::atomic<bool> is_ruled_out{false};  // Likewise.
// What is known of the host's own stacks and handlers. They guard no data.
constinit std::atomic<size_t> smallest_hosts_stack{SIZE_MAX};
constinit std::atomic<bool> has_routine_handler{false};  // For a signal that is no fault.
// The thread that has each stack, or 0. Whoever swaps a 0 out has the stack, until it is 0 again.
constinit std::array<std::atomic<pid_t>, kMaxStacks> owners{};
constinit std::array<std::atomic<char*>, kMaxStacks / kStacksPerSlab> slabs{};  // Each set once.
constinit std::atomic<uint32_t> given_since_reaping{0};  // A hint for when to reap.
constinit thread_local std::atomic<pid_t>* own_entry = nullptr;

// glibc tells from 2.34 on. Without matrix registers, no frame is larger than the default here.
size_t LargestSignalFrame() {
  const ErrnoKept errno_kept;
  const long size = sysconf(_SC_MINSIGSTKSZ);
  return size > 0 ? size : std::max<size_t>(getauxval(AT_MINSIGSTKSZ), 5 << 10);
}

char* StackAt(size_t index) {
  char* const slab = slabs[index / kStacksPerSlab];
  return slab != nullptr ? slab + index % kStacksPerSlab * kStackSize : nullptr;
}

bool MapSlabOf(size_t index) {
  if (StackAt(index) != nullptr) return true;
  char* const slab = static_cast<char*>(MapPrivate(kStacksPerSlab * kStackSize));
  if (slab == nullptr) return false;
  char* none = nullptr;
  if (!slabs[index / kStacksPerSlab].compare_exchange_strong(none, slab)) {
    UnmapPrivate(slab, kStacksPerSlab * kStackSize);
  }
  return true;
}

bool TakeEntry() {
  const pid_t id = gettid();
  for (size_t index = 0; index < kMaxStacks; ++index) {
    pid_t none = 0;
    if (owners[index] != 0) continue;
    if (!MapSlabOf(index)) return false;
    if (!owners[index].compare_exchange_strong(none, id)) continue;
    ++given_since_reaping;
    own_entry = &owners[index];
    return true;
  }
  return false;
}

bool ReplaceIfNone(stack_t& stack) {
  if (stack.ss_size != 0 || !is_wanted || is_ruled_out || (own_entry == nullptr && !TakeEntry()))
    return false;
  stack = {.ss_sp = StackAt(own_entry - owners.data()), .ss_flags = 0, .ss_size = kStackSize};
  return true;
}

}  // namespace

void WantSignalStacks(bool wanted) { is_wanted = wanted; }

void NoteHostAction(int signal, const SignalAction& action) {
  if ((action.sa_flags & SA_ONSTACK) == 0 || !HasHandler(action)) return;
  is_ruled_out = true;
  if (signal > 0 && signal < NSIG &&
      (SignalBits(signal) & kHostSignals & ~SignalBits(SIGABRT)) != 0)
    has_routine_handler = true;
  TakeBackSignalStack();
}

void NoteHostStack(const stack_t& stack) {
  if ((stack.ss_flags & SS_DISABLE) != 0 || IsOwnSignalStack(stack)) return;
  for (size_t least = smallest_hosts_stack;
       stack.ss_size < least &&
       !smallest_hosts_stack.compare_exchange_weak(least, stack.ss_size);) {
  }
}

bool MaySampleOnSignalStack() { return smallest_hosts_stack >= LargestSignalFrame(); }

bool IsSignalStackCrowded() {
  constexpr size_t kRoomForHandlers = 16 << 10;
  return has_routine_handler && smallest_hosts_stack < 2 * LargestSignalFrame() + kRoomForHandlers;
}

void GiveSignalStack() {
  stack_t stack{};
  if (is_wanted && !is_ruled_out && SystemCall(SYS_sigaltstack, nullptr, &stack) == 0 &&
      ReplaceIfNone(stack)) {
    SystemCall(SYS_sigaltstack, &stack, nullptr);
  }
}

void GiveSignalStack(ucontext_t& context) { ReplaceIfNone(context.uc_stack); }

bool IsOwnSignalStack(const stack_t& stack) {
  return own_entry != nullptr && stack.ss_sp == StackAt(own_entry - owners.data());
}

void TakeBackSignalStack() {
  stack_t current{};
  if (own_entry == nullptr || SystemCall(SYS_sigaltstack, nullptr, &current) != 0) return;
  const stack_t none{.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
  if (!IsOwnSignalStack(current) || SystemCall(SYS_sigaltstack, &none, nullptr) == 0) {
    *std::exchange(own_entry, nullptr) = 0;
  }
}

void ReapSignalStacks() {
  if (given_since_reaping < 256) return;
  given_since_reaping = 0;
  const pid_t pid = getpid();
  for (std::atomic<pid_t>& owner : owners) {
    pid_t id = owner;
    if (id > 0 && tgkill(pid, id, 0) != 0 && errno == ESRCH) owner.compare_exchange_strong(id, 0);
  }
}

void KeepOnlyOwnSignalStack() {
  for (size_t index = 0; index < kMaxStacks && StackAt(index) != nullptr; ++index) {
    const pid_t owner = &owners[index] == own_entry ? kKeptForGood : 0;
    if (owners[index] != owner) owners[index] = owner;
  }
}

}  // namespace tailfin::agent
