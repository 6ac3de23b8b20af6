#include "daemon/features/observe/java_waits.hpp"

#include "common/process/blocked_call.hpp"

namespace tailfin::daemon {

bool JavaWaits::Open(Observations& out) {
  if (jvm_ || !problem_.empty() || std::exchange(has_tried_to_open_, true)) return jvm_ != nullptr;
  jvm_ = hotspot::JvmProcess::Open(symbols::ModuleStore::Shared(), files_, problem_);
  if (!problem_.empty())
    out.notices.push_back("waiting threads have no Java frames, since " + problem_);
  return jvm_ != nullptr;
}

void JavaWaits::Add(pid_t id, const std::optional<RunCount>& run_count, model::Thread& thread,
                    const std::shared_ptr<ObservedStack>& stack, Observations& out) {
  stack->native.CutAtGeneratedCode();
  if (!stack->native.truncated || !Open(out)) return;

  const hotspot::Address java_thread = jvm_->FindThread(static_cast<pid_t>(thread.os_id));
  // Not every kernel counts how often a thread has run.
  const auto call = run_count ? std::nullopt : ReadBlockedCall(files_.pid(), id);
  auto image = java_thread != 0 ? jvm_->stacks().CopyFromAnchor(java_thread) : std::nullopt;
  if (!image || process_.ReadRunCount(id) != run_count) return;
  if (!run_count && (!call || ReadBlockedCall(files_.pid(), id) != call)) return;
  if (thread.java_id == 0) {
    hotspot::JavaHeap& heap = jvm_->heap();
    const uint64_t collector = heap.CollectorState();
    jvm_->Forget();
    heap.Distrust(hotspot::JavaHeap::IsCollecting(collector));
    const hotspot::JavaIdentity identity = jvm_->threads().Identify(java_thread, thread.os_name);
    if (heap.CollectorState() == collector && files_.MayInspect()) {
      thread.java_id = identity.id;
      thread.java_name = identity.name;
    }
  }
  waiters_.push_back({id, run_count, stack, std::move(*image)});
  constexpr size_t kMostImages = 64;
  if (waiters_.size() == kMostImages) WalkAll(out);
}

void JavaWaits::WalkAll(Observations& out) {
  jvm_->Forget();
  const uint64_t collector = jvm_->heap().CollectorState();
  jvm_->heap().Distrust(hotspot::JavaHeap::IsCollecting(collector));
  for (const Waiter& waiter : waiters_) {
    waiter.stack->java = jvm_->stacks().Walk(waiter.image, [&] {
      return waiter.run_count && process_.ReadRunCount(waiter.id) == waiter.run_count &&
             jvm_->heap().CollectorState() == collector;
    });
  }
  const bool may_inspect = files_.MayInspect();
  for (const Waiter& waiter : waiters_) {
    ObservedStack& stack = *waiter.stack;
    if (!may_inspect) stack.java = {{}, true};
    stack.native.truncated = stack.java.truncated;
    out.frames += stack.java.frames.size();
  }
  waiters_.clear();
}

void JavaWaits::EndRound(Observations& out) {
  has_tried_to_open_ = false;
  if (!jvm_) return;
  if (!waiters_.empty()) WalkAll(out);
  jvm_->Forget();
  jvm_->NoteNewThreads();
}

}  // namespace tailfin::daemon
