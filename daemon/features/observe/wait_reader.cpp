#include "daemon/features/observe/wait_reader.hpp"

#include <fmt/core.h>

#include "common/process/threads/mutex_wait.hpp"
#include "daemon/features/observe/wait_reason.hpp"
#include "format/wire/clock.hpp"
#include "format/wire/waiting_stacks.hpp"

namespace tailfin::daemon {
namespace {

using model::WaitReason;

// A Java thread has only a few native frames above its Java ones.
constexpr size_t kCopyOfNativeStack = 16 << 10, kCopyAboveJava = 4 << 10;

std::string_view StateName(char state) {
  if (state == 'D') return "STATE_UNINTERRUPTIBLE";
  return state == 'T' || state == 't' ? "STATE_STOPPED" : "STATE_SLEEPING";
}

bool HasJvm(pid_t pid) {
  return std::ranges::any_of(symbols::ReadMappings(pid), [](const symbols::Mapping& mapping) {
    return mapping.path.ends_with(hotspot::kJvmLibrary);
  });
}

}  // namespace

std::string WaitReader::WhyNoStacks(const symbols::TargetFiles& files, bool has_agent) {
  if (MayTrace(files) || (has_agent && HasJvm(files.pid()))) return "";
  // The files of a process that is ending are root's.
  constexpr size_t kAddressSpace = 23;  // In proc(5).
  const auto stat = ProcessStat::Read(files.pid(), LivingThread(files.pid()));
  if (!stat || stat->Field(kAddressSpace) == 0) return "";
  if (!files.MayInspect())
    return "waiting threads are sampled without stacks, since the process's user may not trace it";
  return "waiting threads are sampled without stacks, since the daemon may not trace the process, "
         "as "
         "under kernel.yama.ptrace_scope=1; one with CAP_SYS_PTRACE may, as the packaged service "
         "does";
}

void WaitReader::BeginRound(symbols::ProcessUnwinder& unwinder, Observations& out) {
  unwinder_ = &unwinder;
  if (const model::Nanos now = wire::SteadyNow(); now >= next_check_) {
    next_check_ = now + 10 * model::kSecond;
    may_trace_ = MayTrace(files_);
    if (!may_trace_ && tells_of_denial_) {
      const std::string why = WhyNoStacks(files_, agent_ != nullptr);
      tells_of_denial_ = why.empty();
      if (!why.empty()) out.notices.push_back(why);
    }
  }
  runtimes_.Update(unwinder, out);
  jvm_ = runtimes_.jvm();
  python_ = runtimes_.python();
}

// Not every kernel counts how often a thread has run.
bool WaitReader::HasNotRun(const CaughtWait& wait) const {
  return wait.run_count ? process_.ReadRunCount(wait.id) == wait.run_count
                        : ReadBlockedCall(files_.pid(), wait.id) == wait.call;
}

bool WaitReader::Catch(CaughtWait& wait) {
  const pid_t pid = files_.pid();
  wait.cause.state = StateName(wait.state);
  if (!may_trace_) {
    wait.cause.reason = ReasonOfWaitChannel(wait.state, process_.WaitChannel(wait.id));
    return true;
  }
  const hotspot::Address java_thread =
      jvm_ != nullptr ? jvm_->FindThread(static_cast<pid_t>(wait.thread->os_id)) : 0;
  wait.call = ReadBlockedCall(pid, wait.id);
  if (!wait.call) {
    if (!IsTracingDenied(wait.id)) return false;
    next_check_ = 0;
    return true;
  }
  if (java_thread != 0) wait.java_copy = jvm_->stacks().CopyFromAnchor(java_thread);
  if (wait.java_copy) wait.enters_monitor = jvm_->threads().EntersMonitor(java_thread);
  wait.native_copy = symbols::ReadProcessMemory(
      pid, wait.call->sp, wait.java_copy ? kCopyAboveJava : kCopyOfNativeStack);
  if (python_ != nullptr && !wait.java_copy) {
    wait.python = python_->ReadStack(static_cast<pid_t>(wait.thread->os_id));
    wait.gil_holder = python_->FindGilWait(*wait.call);
  }
  // The kernel's frames tell why a wait cannot be interrupted. For others they add nothing.
  if (wait.state == 'D' && files_.owner() == 0) wait.stack.kernel = process_.KernelStack(wait.id);
  wait.has_run = !HasNotRun(wait);
  // These frames may have changed even if the thread is back in the very same call. One that only
  // wakes to ask for the GIL runs no Python.
  const bool has_own_frames = wait.java_copy || (!wait.python.frames.empty() && !wait.gil_holder);
  if (wait.has_run && (has_own_frames || ReadBlockedCall(pid, wait.id) != wait.call)) return false;
  wait.cause.reason = ReasonOfCall(pid, wait.id, wait.state, *wait.call);
  return true;
}

void WaitReader::Describe(std::vector<CaughtWait>& waits) {
  if (!may_trace_) {
    if (!runtimes_.is_jvm() || !agent_) return;
    for (std::span<CaughtWait> rest = waits; !rest.empty();) {
      const size_t count = std::min(rest.size(), wire::kMostThreadsInWalk);
      AskAgent(rest.first(count));
      rest = rest.subspan(count);
    }
    return;
  }
  std::optional<uint64_t> collector;
  for (CaughtWait& wait : waits) {
    if (wait.java_copy && !collector) {
      jvm_->Forget();
      collector = jvm_->heap().CollectorState();
      jvm_->heap().Distrust(hotspot::JavaHeap::IsCollecting(*collector));
      jvm_->ReadAhead();
    }
    if (wait.java_copy && collector) DescribeJava(wait, *collector);
    if (wait.call && !WaitsInJdk(wait.stack.java)) DescribeNative(wait);
    if (!wait.python.frames.empty()) DescribePython(wait);
  }
  owners_.clear();
  if (jvm_ != nullptr) jvm_->Forget();
  if (files_.MayInspect()) return;
  next_check_ = 0;
  for (CaughtWait& wait : waits) {
    wait.stack = {};
    wait.cause = {wait.cause.state};
    wait.thread->java_id = 0;
    wait.thread->java_name.clear();
  }
}

void WaitReader::DescribeNative(CaughtWait& wait) {
  const BlockedCall& call = wait.call.value();
  bool is_deep = false;
  symbols::NativeStack& stack = wait.stack.native;
  stack = unwinder_->UnwindCopy({.pc = call.pc, .sp = call.sp}, wait.native_copy,
                                {wait.id, wire::SteadyNow(), &is_deep});
  // A copy from while the thread ran is good only if it still leads to the root.
  wait.is_lost = wait.has_run && stack.truncated;
  const size_t depth = stack.frames.size();
  if (runtimes_.is_jvm()) stack.CutAtGeneratedCode();
  if (jvm_ != nullptr && stack.frames.size() != depth)
    jvm_->NoteJoinedThread(static_cast<pid_t>(wait.thread->os_id));
  if (!wait.stack.java.frames.empty()) stack.truncated = wait.stack.java.truncated;
  if (wait.cause.reason != WaitReason::kCondition && wait.cause.reason != WaitReason::kUnknown)
    return;
  if (const std::optional<threads::MutexWait> mutex = threads::FindMutexWait(files_.pid(), call)) {
    wait.cause.reason = WaitReason::kLock;
    wait.cause.lock = fmt::format("pthread_mutex_t@{:x}", mutex->mutex);
    const auto [owner, is_new] = owners_.try_emplace(wait.cause.lock);
    if (is_new) owner->second = process_.Name(process_.OuterId(mutex->owner));
    wait.cause.owner = owner->second;
  }
}

void WaitReader::DescribePython(CaughtWait& wait) {
  MixFrames(python_->interpreter(), wait.python, nullptr, wait.stack.native);
  const std::string name = python_->NameOf(static_cast<pid_t>(wait.thread->os_id));
  if (!name.empty() && runtimes_.MayShow() && std::exchange(wait.thread->os_name, name) != name)
    runtimes_.RememberName(*wait.thread);
  if (!wait.gil_holder || wait.cause.reason == WaitReason::kStopped) return;
  wait.cause.reason = WaitReason::kLock;
  wait.cause.lock = python::kGil;
  // A thread that never waits has had no stack read here, and its name comes with one.
  if (python_->NameOf(*wait.gil_holder).empty()) python_->ReadStack(*wait.gil_holder);
  wait.cause.owner = python_->NameOf(*wait.gil_holder);
}

void WaitReader::DescribeJava(CaughtWait& wait, uint64_t collector) {
  const hotspot::StackImage& image = wait.java_copy.value();
  const auto is_heap_as_it_was = [&] { return jvm_->heap().CollectorState() == collector; };
  const auto is_all_as_it_was = [&] { return HasNotRun(wait) && is_heap_as_it_was(); };
  hotspot::JavaStack& stack = wait.stack.java = jvm_->stacks().Walk(image, is_all_as_it_was);
  wait.stack.native.truncated = stack.truncated;
  WaitCause& cause = wait.cause;
  cause.reason = wait.enters_monitor && cause.reason != WaitReason::kStopped
                     ? WaitReason::kLock
                     : ReasonOfJavaFrames(stack, cause.reason);
  model::Thread& thread = *wait.thread;
  if (thread.java_id == 0) {
    const hotspot::JavaIdentity identity = jvm_->threads().Identify(image.thread, thread.os_name);
    if (is_heap_as_it_was())
      std::tie(thread.java_id, thread.java_name) = std::tie(identity.id, identity.name);
  }
  // Every virtual thread begins in this class. A collection holds them all, and is no pinning.
  const bool is_virtual =
      !stack.frames.empty() && stack.frames.back().method->holder == "jdk.internal.vm.Continuation";
  if (is_virtual && cause.reason != WaitReason::kJvm) cause.pinned = "[unknown]";
  if (cause.reason != WaitReason::kLock && cause.pinned.empty()) return;
  const WaitCause without_names = cause;
  DescribeJavaLock(wait);
  if (!is_all_as_it_was()) cause = without_names;
}

void WaitReader::DescribeJavaLock(CaughtWait& wait) {
  const hotspot::JavaThreadFacts facts =
      jvm_->threads().Describe(wait.java_copy.value().thread, wait.thread->os_name);
  if (facts.mounted.id != 0) wait.cause.pinned = facts.mounted.name;
  if (wait.cause.reason != WaitReason::kLock || facts.waiting_for.empty()) return;
  wait.cause.lock = facts.waiting_for;
  const auto [owner, is_new] = owners_.try_emplace(facts.waiting_for);
  if (is_new) owner->second = jvm_->NameOwner(facts);
  wait.cause.owner = owner->second;
}

void WaitReader::AskAgent(std::span<CaughtWait> waits) {
  std::vector<pid_t> ids;
  for (const CaughtWait& wait : waits) {
    if (wait.cause.reason != WaitReason::kStopped)
      ids.push_back(static_cast<pid_t>(wait.thread->os_id));
  }
  if (ids.empty()) return;
  std::map<pid_t, AgentWalks::Walked> answers = agent_->Ask(ids);
  for (CaughtWait& wait : waits) {
    const auto found = answers.find(static_cast<pid_t>(wait.thread->os_id));
    if (found == answers.end()) continue;
    AgentWalks::Walked& walked = found->second;
    wait.thread->java_id = walked.java_id;
    wait.thread->java_name = walked.java_name;
    wait.is_lost = !HasNotRun(wait);
    wait.cause.reason = walked.enters_monitor ? WaitReason::kLock
                                              : ReasonOfJavaFrames(walked.stack, wait.cause.reason);
    wait.stack.native.truncated = walked.stack.truncated;
    wait.stack.java = std::move(walked.stack);
  }
}

}  // namespace tailfin::daemon
