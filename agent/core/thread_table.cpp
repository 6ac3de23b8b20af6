#include "agent/core/thread_table.hpp"

#include <pthread.h>

#include <bit>
#include <cerrno>
#include <csignal>
#include <optional>
#include <span>

#include "agent/core/calls.hpp"
#include "agent/core/signal_mask.hpp"
#include "agent/core/stream.hpp"
#include "agent/core/writer.hpp"

namespace tailfin::agent {
namespace {

pthread_key_t exit_hook;
bool has_exit_hook = false;

// Sets the lowest bit that is clear, and gives its number.
std::optional<uint32_t> TakeLowestBit(std::span<std::atomic<uint64_t>> words) {
  for (size_t word = 0; word < words.size(); ++word) {
    for (uint64_t bits = words[word].load(std::memory_order_relaxed); ~bits != 0;) {
      const int bit = std::countr_one(bits);
      if (words[word].compare_exchange_weak(bits, bits | uint64_t{1} << bit,
                                            std::memory_order_acquire)) {
        return static_cast<uint32_t>(word * 64 + bit);
      }
    }
  }
  return std::nullopt;
}

}  // namespace

constinit thread_local ThreadState* current_thread = nullptr;

ThreadTable::ThreadTable(Stream& stream, ThreadState* states) : stream_(stream), states_(states) {
  if (!has_exit_hook) has_exit_hook = pthread_key_create(&exit_hook, [](void*) { Leave(); }) == 0;
}

ThreadState* ThreadTable::Enter(bool in_signal_handler) {
  const SignalsBlocked no_second_entry;
  if (current_thread != nullptr && current_thread->stream == &stream_) return current_thread;
  const std::optional<uint32_t> taken = TakeLowestBit(taken_);
  if (!taken) return nullptr;
  const uint32_t slot = *taken;
  std::atomic<uint32_t>& used = stream_.header().slots_used;
  for (uint32_t seen = used.load(); seen <= slot && !used.compare_exchange_weak(seen, slot + 1);) {
  }
  ThreadState& state = states_[slot];
  state.stream = &stream_;
  state.trace_id = NewTraceId();
  state.names_hash = 0;
  state.slot = slot;
  state.blocks_taken = 0;
  state.settled_timer = -1;
  state.cpu_time_owed = 0;
  for (size_t lane = 0; lane < wire::kLanes; ++lane) {
    state.lanes[lane] = {};
    state.lanes[lane].busy = &stream_.layout().slot(slot).busy[lane];
  }
  state.os_id = gettid();
  state.calls = {.slot = &stream_.layout().slot(slot)};
  state.calls.slot->os_id = state.os_id.load();
  state.calls.slot->state = wire::ThreadSlot::kRecheck;
  state.calls.slot->thread = state.trace_id;
  ++count_;
  current_thread = &state;
  // glibc allocates for keys beyond the first 32, which an unannounced handler must not do.
  if (!in_signal_handler && has_exit_hook && exit_hook < 32) {
    pthread_setspecific(exit_hook, &state);
  }
  return &state;
}

void ThreadTable::Leave() {
  ThreadState* const state = current_thread;
  if (state == nullptr || state->stream != Stream::Live()) return;
  const SignalsBlocked no_writes;
  if (state->calls.depth() != 0) EndCallsOfThread();
  Writer().CloseBlock();
  Writer(Context::kSignalHandler).CloseBlock();
  current_thread = nullptr;
  state->stream->threads().Free(*state, gettid());
}

void ThreadTable::Reap() {
  if (count_ < 2 * count_after_reaping_ + 64) return;
  const pid_t pid = getpid();
  for (size_t slot = 0, used = stream_.header().slots_used; slot < used; ++slot) {
    const pid_t os_id = states_[slot].os_id;
    if (os_id != 0 && tgkill(pid, os_id, 0) != 0 && errno == ESRCH) Free(states_[slot], os_id);
  }
  count_after_reaping_ = count_;
}

void ThreadTable::Free(ThreadState& state, pid_t os_id) {
  if (!state.os_id.compare_exchange_strong(os_id, 0)) return;
  // A thread can end inside a write, if it is cancelled or jumps out of a handler.
  for (std::atomic<uint32_t>& busy : stream_.layout().slot(state.slot).busy) busy += busy & 1;
  stream_.calls().Release(state.calls);
  state.calls.slot->thread = 0;
  --count_;
  taken_[state.slot / 64].fetch_and(~(uint64_t{1} << state.slot % 64), std::memory_order_release);
}

}  // namespace tailfin::agent
