#include "agent/core/signal_stack.hpp"

#include <sys/mman.h>

#include <csignal>

#include "agent/core/stream.hpp"

namespace tailfin::agent {
namespace {

// Stacks share mappings, of which a process may have only so many. Untouched, they cost nothing.
constexpr size_t kStackSize = 64 << 10;
constexpr size_t kStacksPerSlab = 32;
constexpr size_t kMaxStacks = 4096;

constinit std::atomic<bool> is_wanted{false};  // Stored on the link thread, loaded by all.
// The thread that has each stack, or 0. Whoever swaps a 0 out has the stack, until it is 0 again.
constinit std::array<std::atomic<pid_t>, kMaxStacks> owners{};
constinit std::array<std::atomic<char*>, kMaxStacks / kStacksPerSlab> slabs{};  // Each set once.
constinit std::atomic<uint32_t> given_since_reaping{0};  // A hint for when to reap.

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

bool ReplaceIfNone(stack_t& stack) {
  if (stack.ss_size != 0 || !is_wanted) return false;
  const pid_t id = gettid();
  for (size_t index = 0; index < kMaxStacks; ++index) {
    pid_t none = 0;
    if (owners[index] != 0) continue;
    if (!MapSlabOf(index)) return false;
    if (!owners[index].compare_exchange_strong(none, id)) continue;
    ++given_since_reaping;
    stack = {.ss_sp = StackAt(index), .ss_flags = 0, .ss_size = kStackSize};
    return true;
  }
  return false;
}

// Null unless the calling thread's stack is one of ours.
std::atomic<pid_t>* FindOwnEntry() {
  stack_t current{};
  if (sigaltstack(nullptr, &current) != 0 || current.ss_size == 0) return nullptr;
  for (size_t slab = 0; slab < slabs.size() && slabs[slab] != nullptr; ++slab) {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(current.ss_sp) -
                             reinterpret_cast<uintptr_t>(slabs[slab].load());
    if (offset / kStackSize < kStacksPerSlab) {
      return &owners[slab * kStacksPerSlab + offset / kStackSize];
    }
  }
  return nullptr;
}

}  // namespace

void WantSignalStacks(bool wanted) { is_wanted = wanted; }

void GiveSignalStack() {
  stack_t stack{};
  if (is_wanted && sigaltstack(nullptr, &stack) == 0 && ReplaceIfNone(stack)) {
    sigaltstack(&stack, nullptr);
  }
}

void GiveSignalStack(ucontext_t& context) { ReplaceIfNone(context.uc_stack); }

void TakeBackSignalStack() {
  std::atomic<pid_t>* const owner = FindOwnEntry();
  const stack_t none{.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
  if (owner != nullptr && sigaltstack(&none, nullptr) == 0) *owner = 0;
}

void ReapSignalStacks() {
  if (given_since_reaping < 256) return;
  given_since_reaping = 0;
  const pid_t pid = getpid();
  for (std::atomic<pid_t>& owner : owners) {
    pid_t id = owner;
    if (id != 0 && tgkill(pid, id, 0) != 0 && errno == ESRCH) owner.compare_exchange_strong(id, 0);
  }
}

void KeepOnlyOwnSignalStack() {
  for (size_t index = 0; index < kMaxStacks && StackAt(index) != nullptr; ++index) {
    if (owners[index] != 0) owners[index] = 0;
  }
  if (std::atomic<pid_t>* const owner = FindOwnEntry()) *owner = gettid();
}

}  // namespace tailfin::agent
