#include "tools/analysis/waits.hpp"

#include <algorithm>

#include "format/export/measure.hpp"
#include "format/export/sample_types.hpp"
#include "tools/analysis/go_betweens.hpp"

namespace tailfin::analysis {
namespace {

using Reason = model::WaitReason;

constexpr auto kWaitsOfJdk = std::to_array<std::pair<std::string_view, Reason>>({
    {"jdk.ThreadPark", Reason::kCondition},
    {"jdk.JavaMonitorWait", Reason::kCondition},
    {"jdk.JavaMonitorEnter", Reason::kLock},
    {"jdk.ThreadSleep", Reason::kSleep},
    {"jdk.SocketRead", Reason::kSocket},
    {"jdk.SocketWrite", Reason::kSocket},
    {"jdk.FileRead", Reason::kDisk},
    {"jdk.FileWrite", Reason::kDisk},
    {"jdk.FileForce", Reason::kDisk},
    {"jdk.VirtualThreadPinned", Reason::kUnknown},
    {"profiler.NativeLock", Reason::kLock},
});

// Parts of the names of methods that know better than the kernel what they wait for.
constexpr auto kTellingFrames = std::to_array<std::pair<std::string_view, Reason>>({
    {"pthread_rwlock_", Reason::kLock},
    {"lll_lock_wait", Reason::kLock},
    {"LWLockAcquire", Reason::kLock},  // These five are PostgreSQL's.
    {"ProcSleep", Reason::kLock},
    {"pg_sleep", Reason::kSleep},
    {"secure_read", Reason::kSocket},
    {"secure_write", Reason::kSocket},
    {"SyncProcessRunner", Reason::kChild},  // Node.js's execSync.
});
// These serve the samples of other profilers, which have no reason.
constexpr auto kVagueFrames = std::to_array<std::pair<std::string_view, Reason>>({
    {"locks.Reentrant", Reason::kLock},
    {"ObjectMonitor::enter", Reason::kLock},
    {"Thread.sleep", Reason::kSleep},
    {"ServerSocket", Reason::kAccept},
    {"Selector", Reason::kPoll},
    {"epollWait", Reason::kPoll},
    {"Socket", Reason::kSocket},
    {"LockSupport.park", Reason::kCondition},
    {"Object.wait", Reason::kCondition},
});

// A thread below one of these waits for its next piece of work, or for its program's end.
constexpr auto kIdleFrames = std::to_array<std::string_view>({
    ".getTask",
    ".takeTask",
    ".nextTask",
    "awaitWork",
    "waitForWork",
    "wait_for_work",
    "idleJob",
    "ReservedThread",
    "TimerThread.mainLoop",
    "ReferenceQueue.remove",
    "StandardServer.await",
    "HashedWheelTimer",
    "awaitShutdown",
    "awaitTermination",
    "Thread.join",
    "pthread_join",
    "pthread_clockjoin",
    "thread::join",
    "pq_getbyte",
    "_wait_for_tstate_lock",  // These two are Python's, for a thread and for all at the end.
    "threading._shutdown",
    "runtime.stopm",
    "runtime.sysmon",
});
// And one below these has work in hand, whatever it waits for.
constexpr auto kBusyFrames = std::to_array<std::string_view>(
    {"PortalRun", "exec_simple_query", "CommitTransaction", "HttpServlet.service",
     "Filter$Chain.doFilter", "SyncProcessRunner"});

bool Has(std::string_view name, std::string_view part) {
  return name.find(part) != std::string_view::npos;
}

// These only start a thread or a task, or pass a call on.
bool IsEntry(const Method& method) {
  const std::string& name = method.name;
  return name.ends_with(".run") || name.ends_with(".call") || name.ends_with(".main") ||
         name.ends_with(".<module>") || name == "main" || name == "_start" ||
         Has(name, "$$Lambda") || Has(name, "lambda") || Has(name, "operator()");
}

std::optional<size_t> FieldOf(const model::EventType& type, std::string_view name,
                              model::FieldKind kind) {
  const auto field = type.FindField(name);
  return field && type.fields[*field].kind == kind ? field : std::nullopt;
}

}  // namespace

WaitFields::WaitFields(const model::EventType& type) {
  using model::FieldKind;
  const auto* const of_jdk =
      std::ranges::find(kWaitsOfJdk, type.name, &std::pair<std::string_view, Reason>::first);
  if (of_jdk != kWaitsOfJdk.end()) {
    reason_of_type_ = of_jdk->second;
    is_pinning_ = type.name == "jdk.VirtualThreadPinned";
    lock_class_ = FieldOf(type, type.name == "jdk.ThreadPark" ? "parkedClass" : "monitorClass",
                          FieldKind::kClass);
    owner_thread_ = FieldOf(type, "previousOwner", FieldKind::kThread);
    has_waits_ = true;
    return;
  }
  const std::vector<exports::Measure> measures = exports::MeasuresOf(type);
  has_waits_ = std::ranges::count(measures, "wall", &exports::Measure::name) != 0;
  // Other profilers sample threads that run too.
  if (type.name != model::WallSampleType().name)
    state_ = FieldOf(type, "state", FieldKind::kString);
  reason_ = FieldOf(type, "reason", FieldKind::kString);
  lock_ = FieldOf(type, "waitingFor", FieldKind::kString);
  owner_ = FieldOf(type, "owner", FieldKind::kString);
  pinned_ = FieldOf(type, "pinned", FieldKind::kString);
}

bool WaitFields::Read(const model::Constants& constants, const model::Strings& strings,
                      const model::EventTable& table, size_t row, Wait& wait) const {
  const auto text = [&](std::optional<size_t> field) {
    return field ? strings[table.field(*field, row)] : std::string_view();
  };
  const std::string_view state = text(state_);
  if (!has_waits_ || Has(state, "RUNNABLE") || state == "STATE_DEFAULT") return false;
  const auto* const named = std::ranges::find(model::kWaitReasonNames, text(reason_));
  wait.reason = named != model::kWaitReasonNames.end()
                    ? static_cast<Reason>(named - model::kWaitReasonNames.begin())
                    : reason_of_type_;
  wait.is_pinned = is_pinning_ || !text(pinned_).empty();
  wait.lock = text(lock_).substr(0, text(lock_).rfind('@'));
  wait.owner = text(owner_);
  if (owner_thread_)
    wait.owner = constants.threads[static_cast<model::Id>(table.field(*owner_thread_, row))].name();
  if (!lock_class_) return true;
  const std::string& lock =
      constants.classes[static_cast<model::Id>(table.field(*lock_class_, row))].name;
  if (exports::IsLockClass(lock)) wait.reason = Reason::kLock;
  if (wait.reason == Reason::kLock && !lock.empty()) wait.lock = SourceName(lock);
  return true;
}

void WaitJudge::Judge(NodeId stack, Wait& wait) {
  const auto [entry, is_new] = verdicts_.try_emplace({stack, wait.reason});
  if (is_new) entry->second = Decide(stack, wait.reason);
  wait.reason = entry->second.reason;
  wait.is_idle = entry->second.is_idle && !wait.is_pinned;
}

// A thread that waits for work does so in its outermost loop, so few of its frames are its
// program's own. Well-known methods settle the rest.
WaitJudge::Verdict WaitJudge::Decide(NodeId stack, Reason reason) const {
  bool is_idle = false, is_busy = false, is_task = false, is_java = false, is_of_vm = false,
       has_code = false, is_told = false;
  int own_frames = 0;
  for (NodeId node = stack; node != kRoot; node = tree_.parent(node)) {
    const Method& method = tree_.method(tree_.method_of(node));
    const auto is_named = [&](std::string_view part) { return Has(method.name, part); };
    for (const auto& [part, told] : kTellingFrames) {
      if (is_named(part) && reason != Reason::kStopped && !std::exchange(is_told, true))
        reason = told;
    }
    for (const auto& [part, told] : kVagueFrames) {
      if (reason == Reason::kUnknown && own_frames == 0 && is_named(part)) reason = told;
    }
    is_idle |= std::ranges::any_of(kIdleFrames, is_named);
    is_busy |= std::ranges::any_of(kBusyFrames, is_named);
    is_task |= is_named("ThreadPoolExecutor.runWorker") || is_named("ForkJoinTask.doExec") ||
               is_named("Continuation.enter");
    is_java |= method.code == Code::kJava;
    is_of_vm |= method.code == Code::kVm;
    has_code |= method.code != Code::kMarker && !method.name.starts_with('[');
    if (!IsGoBetween(method) && !IsEntry(method) && !method.name.starts_with('[')) ++own_frames;
  }
  if (is_busy) return {reason, false};
  if (is_of_vm && !is_java && reason != Reason::kDisk && reason != Reason::kStopped)
    return {reason, true};
  switch (reason) {
    case Reason::kDisk:
    case Reason::kMemory:
    case Reason::kJvm:
    case Reason::kStopped:
      return {reason, false};
    case Reason::kLock:
      return {reason, is_idle};
    case Reason::kAccept:
    case Reason::kPoll:
    case Reason::kSignal:
    case Reason::kTerminal:
      return {reason, true};
    default:
      break;
  }
  if (!has_code) return {reason, reason == Reason::kCondition};
  const int most_when_idle = is_task ? 0 : is_java || reason != Reason::kCondition ? 1 : 3;
  return {reason, is_idle || own_frames <= most_when_idle};
}

MethodId SiteOfWait(const CallTree& tree, NodeId stack) {
  constexpr auto kPlumbing = std::to_array<std::string_view>(
      {"java.lang.Object.", "jdk.internal.misc.", "java.util.concurrent.locks.", "os::", "Platform",
       "Monitor", "Mutex", "Posix", "Parker"});
  const MethodId site = SiteOf(tree, stack);
  if (!IsGoBetween(tree.method(site))) return site;
  for (NodeId node = stack; node != kRoot; node = tree.parent(node)) {
    const Method& method = tree.method(tree.method_of(node));
    const auto begins_name = [&](std::string_view start) { return method.name.starts_with(start); };
    if ((method.code == Code::kJava || method.code == Code::kVm || method.code == Code::kScript) &&
        std::ranges::none_of(kPlumbing, begins_name)) {
      return tree.method_of(node);
    }
  }
  return site;
}

std::string PoolOf(std::string_view thread_name) {
  constexpr std::string_view kDigits = "0123456789";
  const size_t last = thread_name.find_last_of(kDigits);
  if (last == std::string_view::npos) return std::string(thread_name);
  const size_t first = thread_name.find_last_not_of(kDigits, last) + 1;
  // As in "C2 CompilerThread".
  const bool is_in_word = first != 0 &&
                          isalpha(static_cast<unsigned char>(thread_name[first - 1])) != 0 &&
                          last + 1 != thread_name.size();
  return is_in_word ? std::string(thread_name)
                    : std::string(thread_name).replace(first, last + 1 - first, "*");
}

}  // namespace tailfin::analysis
