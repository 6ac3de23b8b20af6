#include "agent/core/stack.hpp"

#include <array>
#include <atomic>

namespace tailfin::agent {
namespace {

// Each setter's store releases what its walker needs to the loads below.
constinit std::atomic<SampleWalker> sample_walker{nullptr};
constinit std::atomic<CallerWalker> caller_walker{nullptr};
constinit std::atomic<bool> has_java_walker{false};  // It guards no data.

struct alignas(64) PooledBuffer {
  // The lane of the write that has it, or null. Taking it acquires, and giving it back releases.
  std::atomic<const Lane*> user{nullptr};
  StackBuffer* buffer = nullptr;
};

// As many are ever made as threads have walked at the same moment.
constinit std::array<PooledBuffer, 256> buffers{};
// By thread slot: the buffer that it had last, so that busy threads do not fight over the first.
constinit std::array<std::atomic<uint8_t>, 1024> last_used{};

template <class Walk>
TakenStack TakeStack(Writer& writer, const Walk& walk) {
  std::atomic<uint8_t>& hint = last_used[current_thread->slot % last_used.size()];
  for (size_t tries = 0; tries <= buffers.size(); ++tries) {
    // After the hint, the search starts at the first buffer. If it went on from the hint, each
    // clash with the thread's own sampler would map a new one.
    const uint8_t index = tries == 0 ? hint.load(std::memory_order_relaxed) : tries - 1;
    PooledBuffer& pooled = buffers[index];
    const Lane* nobody = nullptr;
    if (!pooled.user.compare_exchange_strong(nobody, &writer.lane(), std::memory_order_acquire)) {
      continue;
    }
    if (tries != 0) hint.store(index, std::memory_order_relaxed);
    if (pooled.buffer == nullptr) {
      pooled.buffer = static_cast<StackBuffer*>(MapPrivate(sizeof(StackBuffer)));
    }
    TakenStack taken;
    if (StackBuffer* const stack = pooled.buffer) {
      stack->Clear();
      walk(*stack);
      taken.id = writer.UseStack(stack->frames(), stack->truncated);
      if (!stack->mode.empty()) taken.mode = stack->mode;
    }
    TAILFIN_AGENT_ASSERT(pooled.user == &writer.lane(), "a stack buffer was taken from its walk");
    pooled.user.store(nullptr, std::memory_order_release);
    return taken;
  }
  return {};
}

}  // namespace

SampleWalker SetSampleWalker(SampleWalker walker) {
  const SampleWalker replaced = sample_walker.exchange(walker);
  has_java_walker = replaced != nullptr;
  return replaced;
}

bool HasJavaWalker() { return has_java_walker; }
void SetCallerWalker(CallerWalker walker) { caller_walker = walker; }

TakenStack TakeSampleStack(Writer& writer, const ucontext_t& context) {
  writer.NoticeRename();
  const SampleWalker walk = sample_walker;
  if (walk == nullptr) return {};
  return TakeStack(writer, [&](StackBuffer& stack) { walk(writer, context, stack); });
}

wire::TraceId TakeCallerStack(Writer& writer, const void* frame_address) {
  const CallerWalker walk = caller_walker;
  return walk != nullptr ? TakeStackWith(writer, walk, frame_address) : 0;
}

wire::TraceId TakeStackWith(Writer& writer, CallerWalker walk, const void* argument) {
  return TakeStack(writer, [&](StackBuffer& stack) { walk(writer, argument, stack); }).id;
}

void ReleaseStackBuffers(const Lane& lane) {
  for (PooledBuffer& pooled : buffers) {
    if (pooled.user == &lane) pooled.user.store(nullptr, std::memory_order_release);
  }
}

}  // namespace tailfin::agent
