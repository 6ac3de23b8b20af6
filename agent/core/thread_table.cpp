#include "agent/core/thread_table.hpp"

#include <pthread.h>

#include <cerrno>
#include <csignal>
#include <memory>

#include "agent/core/abandoned_writes.hpp"
#include "agent/core/calls.hpp"
#include "agent/core/stream.hpp"
#include "agent/core/writer.hpp"
#include "agent/platform/own_work.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::agent {
namespace {

pthread_key_t exit_hook;
bool has_exit_hook = false;

}  // namespace

constinit thread_local ThreadState* current_thread = nullptr;

ThreadTable::ThreadTable(Stream& stream) : stream_(stream) {
  if (!has_exit_hook) has_exit_hook = pthread_key_create(&exit_hook, [](void*) { Leave(); }) == 0;
}

ThreadState* ThreadTable::TakeState() {
  const auto link = [&](uint32_t entry) -> auto& { return states_[entry - 1].next_free; };
  uint32_t entry = free_slots_.Pop(link);
  if (entry == 0) {
    Reap();
    entry = free_slots_.Pop(link);
  }
  if (entry != 0) return &states_[entry - 1];
  for (uint32_t index = used_;;) {
    wire::ThreadSlot* const slot = stream_.layout().OpenSlot(wire::Area::kSlots, index);
    ThreadState* const state = slot != nullptr ? states_.Ensure(index) : nullptr;
    if (state == nullptr) return nullptr;
    if (!used_.compare_exchange_weak(index, index + 1)) continue;
    std::atomic<uint32_t>& shared = stream_.header().slots_used;
    for (uint32_t seen = shared; seen <= index && !shared.compare_exchange_weak(seen, index + 1);) {
    }
    state->slot = index;
    state->calls.slot = slot;
    return state;
  }
}

ThreadState* ThreadTable::Enter(bool in_signal_handler) {
  const ErrnoKept errno_kept;
  const SignalsBlocked no_second_entry;
  if (current_thread != nullptr && current_thread->stream == &stream_) return current_thread;
  ThreadState* const taken = stream_.is_retired() ? nullptr : TakeState();
  if (taken == nullptr) return nullptr;
  ThreadState& state = *taken;
  wire::ThreadSlot& slot = *state.calls.slot;
  state.stream = &stream_;
  state.header = &stream_.header();
  state.trace_id = NewTraceId();
  state.names_hash = 0;
  state.blocks_taken = 0;
  for (size_t lane = 0; lane < wire::kLanes; ++lane) {
    TAILFIN_AGENT_ASSERT(slot.busy[lane] % 2 == 0 || stream_.is_retired(),
                         "a slot was freed while one of its lanes was busy");
    std::construct_at(&state.lanes[lane])->busy = &slot.busy[lane];
  }
  state.calls = {.slot = &slot};
  slot.os_id = state.os_id = gettid();
  slot.state = wire::ThreadSlot::kRecheck;
  slot.thread = state.trace_id;
  ++count_;
  current_thread = &state;
  // glibc allocates for keys beyond the first 32, which an unannounced handler must not do.
  if (!in_signal_handler && has_exit_hook && exit_hook < 32) {
    SetOwnThreadValue(exit_hook, &state);
  }
  return &state;
}

void ThreadTable::Leave() {
  ThreadState* const state = current_thread;
  if (state == nullptr || state->stream != Stream::Live()) return;
  const SignalsBlocked no_writes;
  MendAllWrites(*state);  // It may have been cancelled, or ended by a signal handler.
  if (state->calls.depth() != 0) EndCallsOfThread();
  Writer().CloseBlock();
  Writer(Context::kSignalHandler).CloseBlock();
  current_thread = nullptr;
  state->stream->threads().Free(*state, gettid());
}

void ThreadTable::Reap() {
  // To the child of a vfork, every thread of its parent would seem to have ended.
  if (count_ < 2 * count_after_reaping_ + 64 || !stream_.IsOfThisProcess()) return;
  count_after_reaping_ = count_.load();  // So that other threads do not look as well.
  const pid_t pid = getpid();
  for (size_t slot = 0, used = used_; slot < used; ++slot) {
    const pid_t os_id = states_[slot].os_id;
    if (os_id != 0 && tgkill(pid, os_id, 0) != 0 && errno == ESRCH) Free(states_[slot], os_id);
  }
  count_after_reaping_ = count_.load();
}

bool ThreadTable::HasWriter() const {
  for (size_t slot = 0, used = used_; slot < used; ++slot) {
    if (states_[slot].os_id != 0 && states_[slot].IsWritingInAnyLane()) return true;
  }
  return false;
}

void ThreadTable::Unmap(const ThreadState* spared) {
  used_ = 0;
  states_.Unmap(spared != nullptr ? spared->slot : wire::kMaxThreads);
}

void ThreadTable::Free(ThreadState& state, pid_t os_id) {
  if (!state.os_id.compare_exchange_strong(os_id, 0)) return;
  MendAllWrites(state);
  stream_.calls().Release(state.calls);
  state.calls.slot->thread = 0;
  --count_;
  free_slots_.Push(
      state.slot + 1, [&](uint32_t /*entry*/) -> auto& { return state.next_free; });
}

}  // namespace tailfin::agent
