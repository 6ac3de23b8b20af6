// What is read of a waiting thread is kept only if the kernel has not run that thread meanwhile.
// The same check over all threads of a cycle proves a deadlock: at one moment each waited for a
// lock that only the next could release.
#include "common/process/threads/thread_dump.hpp"

#include <fmt/core.h>

#include <numeric>

#include "common/base/clock.hpp"
#include "common/base/text.hpp"
#include "common/process/hotspot/jvm_process.hpp"
#include "common/process/process_threads.hpp"
#include "common/process/procfs.hpp"
#include "common/process/python/python_process.hpp"
#include "common/process/threads/deadlocks.hpp"
#include "common/process/threads/mutex_wait.hpp"
#include "common/process/threads/running_threads.hpp"

namespace tailfin::threads {
namespace {

using namespace std::chrono_literals;
using hotspot::Address;
using hotspot::StackImage;
using Indexes = std::vector<size_t>;

// Threads that are read together share what is read of the JVM's code.
constexpr size_t kThreadsAtOnce = 64;
constexpr int kTries = 6;
constexpr auto kPatienceWithOneCatch = 25ms, kPatienceWithAllCatches = 500ms;
constexpr size_t kMostFramesInAll = 1 << 21;
constexpr auto kLongestDump = 20s;

std::string StateName(char state) {
  if (state == 'R') return "RUNNABLE";
  if (state == 'D') return "UNINTERRUPTIBLE";
  return state == 'T' || state == 't' ? "STOPPED" : "WAITING";
}

bool HasStack(const DumpedThread& thread) {
  return !thread.java.frames.empty() || !thread.native.frames.empty();
}

class Dumper {
 public:
  Dumper(symbols::ModuleStore& store, const symbols::TargetFiles& files, bool walks)
      : store_(store),
        files_(files),
        walks_(walks),
        unwinder_(store, files, symbols::ProcessUnwinder::Lazily()) {
    if (walks) unwinder_.Refresh();
  }

  ThreadDump Run(const std::function<bool(std::string_view)>& is_left_out);

 private:
  struct Reading {
    DumpedThread thread;
    Address java_thread = 0;
    hotspot::JavaThreadFacts facts = {};
    std::string first_state = thread.state;  // It comes from /proc, which anybody may read.
    pid_t mutex_owner = 0;
    bool has_time_limit = false;  // In its wait for a mutex.
    bool is_running = false;
    bool has_ended = false;
  };

  void ReadStacks(Indexes pending);
  // These two give those of the threads that are still to be read.
  Indexes ReadWaiting(const Indexes& indexes, bool is_last_try);
  Indexes CatchThoseThatRun(const Indexes& indexes);
  std::optional<BlockedCall> Restart(Reading& reading);
  static void Discard(Reading& reading);
  void WalkWaiting(Reading& reading, const BlockedCall& call);
  void ReadMutex(Reading& reading, const BlockedCall& call);
  void Walk(Reading& reading, const CaughtThread& caught, bool is_still);
  python::Stack ReadPython(DumpedThread& thread);
  std::optional<size_t> FindOwner(const Reading& waiter, const Indexes& candidates) const;
  bool IsDeadlock(const Indexes& cycle);
  void FindOwnersAndDeadlocks();
  ThreadDump Finish(bool may_read);

  symbols::ModuleStore& store_;
  const symbols::TargetFiles& files_;
  const bool walks_;
  const ProcessThreads process_{files_.pid()};
  symbols::ProcessUnwinder unwinder_;
  std::unique_ptr<hotspot::JvmProcess> jvm_;
  std::unique_ptr<python::PythonProcess> python_;
  std::vector<Reading> readings_;
  std::vector<std::string> notices_;
  std::chrono::nanoseconds time_for_catches_ = kPatienceWithAllCatches;
  bool is_perf_denied_ = false;
  bool has_doubt_ = false;  // About the owner of some lock.
};

ThreadDump Dumper::Run(const std::function<bool(std::string_view)>& is_left_out) {
  std::vector<pid_t> ids = process_.List();
  std::ranges::sort(ids);
  for (const pid_t id : ids) {
    const auto stat = process_.ReadStat(id);
    if (!stat || stat->state() == 'Z' || (id != files_.pid() && is_left_out(stat->name())))
      continue;
    readings_.push_back({{.id = id,
                          .inner_id = process_.InnerId(id),
                          .os_name = stat->name(),
                          .state = StateName(stat->state())}});
  }
  if (!files_.MayInspect() || IsTracingDenied(LivingThread(files_.pid()))) return Finish(false);

  std::string problem;
  jvm_ = hotspot::JvmProcess::Open(store_, files_, problem);
  if (!problem.empty()) notices_.push_back("the threads have no Java frames, since " + problem);
  problem.clear();
  python_ = python::PythonProcess::Open(unwinder_, files_.pid(), problem);
  if (python_) unwinder_.NoteStackPointers();
  if (!problem.empty()) notices_.push_back("the threads have no Python frames, since " + problem);
  size_t frames = 0;
  const auto deadline = std::chrono::steady_clock::now() + kLongestDump;
  for (size_t first = 0; first < readings_.size(); first += kThreadsAtOnce) {
    if (frames > kMostFramesInAll || std::chrono::steady_clock::now() > deadline) {
      notices_.push_back(fmt::format(
          "no stack was read of the last {}, since a dump stops at {} frames or {} s",
          Counted(readings_.size() - first, "thread"), kMostFramesInAll, kLongestDump.count()));
      break;
    }
    Indexes batch(std::min(kThreadsAtOnce, readings_.size() - first));
    std::iota(batch.begin(), batch.end(), first);
    ReadStacks(batch);
    for (const size_t index : batch) {
      const DumpedThread& thread = readings_[index].thread;
      frames += thread.java.frames.size() + thread.native.frames.size();
    }
  }
  FindOwnersAndDeadlocks();
  return Finish(files_.MayInspect());
}

void Dumper::ReadStacks(Indexes pending) {
  for (const size_t index : pending) {
    if (jvm_) readings_[index].java_thread = jvm_->FindThread(readings_[index].thread.inner_id);
  }
  for (int tries = 1; tries <= kTries && !pending.empty(); ++tries) {
    pending = ReadWaiting(pending, tries == kTries);
    if (walks_) pending = CatchThoseThatRun(pending);
  }
}

// Leaves it as a thread that runs.
void Dumper::Discard(Reading& reading) {
  DumpedThread& thread = reading.thread;
  thread.state = "RUNNABLE";
  thread.java = {};
  thread.native = {};
  thread.waiting_for = reading.facts.waiting_for = reading.facts.state = "";
  reading.facts.owner = {};
  reading.mutex_owner = 0;
  reading.has_time_limit = false;
  reading.is_running = true;
}

// Drops what an earlier try has read. Gives nothing if the thread runs.
std::optional<BlockedCall> Dumper::Restart(Reading& reading) {
  std::string state = reading.thread.state;
  Discard(reading);
  const std::optional<BlockedCall> call = ReadBlockedCall(files_.pid(), reading.thread.id);
  if (!call || state == "RUNNABLE") {
    const auto stat = ProcessStat::Read(files_.pid(), reading.thread.id);
    reading.has_ended = !stat || stat->state() == 'Z';
    state = stat && stat->state() != 'R' ? StateName(stat->state()) : "WAITING";
  }
  if (call) reading.thread.state = state;
  reading.is_running = !call;
  return call;
}

Indexes Dumper::ReadWaiting(const Indexes& indexes, bool is_last_try) {
  std::vector<std::optional<RunCount>> counts(indexes.size());
  std::vector<std::optional<BlockedCall>> calls(indexes.size());
  for (size_t at = 0; at < indexes.size(); ++at) {
    counts[at] = process_.ReadRunCount(readings_[indexes[at]].thread.id);
    calls[at] = Restart(readings_[indexes[at]]);
  }
  const uint64_t collector = jvm_ ? jvm_->heap().CollectorState() : 0;
  if (jvm_) {
    jvm_->Forget();
    jvm_->heap().Distrust(is_last_try || hotspot::JavaHeap::IsCollecting(collector));
  }
  for (size_t at = 0; at < indexes.size(); ++at) {
    Reading& reading = readings_[indexes[at]];
    if (reading.java_thread != 0) {
      reading.facts = jvm_->threads().Describe(reading.java_thread, reading.thread.os_name);
    }
    if (const std::optional<BlockedCall>& call = calls[at]) {
      if (walks_) WalkWaiting(reading, *call);
      ReadMutex(reading, *call);
    }
  }
  const bool have_objects_moved =
      jvm_ && !is_last_try && jvm_->heap().CollectorState() != collector;

  Indexes left;
  for (size_t at = 0; at < indexes.size(); ++at) {
    Reading& reading = readings_[indexes[at]];
    const pid_t id = reading.thread.id;
    // Not every kernel counts how often a thread has run.
    const bool has_run =
        !calls[at] || (counts[at] ? process_.ReadRunCount(id) != counts[at]
                                  : ReadBlockedCall(files_.pid(), id) != calls[at]);
    if (has_run) Discard(reading);
    const bool is_spoilt = have_objects_moved && reading.java_thread != 0;
    if (is_spoilt) reading.is_running = false;  // Its name must be read again first.
    if (!reading.has_ended && (has_run || is_spoilt)) left.push_back(indexes[at]);
  }
  return left;
}

void Dumper::WalkWaiting(Reading& reading, const BlockedCall& call) {
  DumpedThread& thread = reading.thread;
  const auto image =
      reading.java_thread != 0 ? jvm_->stacks().CopyFromAnchor(reading.java_thread) : std::nullopt;
  if (image) {
    thread.java = jvm_->stacks().Walk(*image, [] { return true; });
  } else if (reading.java_thread == 0) {
    thread.native = unwinder_.UnwindInPlace({.pc = call.pc, .sp = call.sp});
    const python::Stack frames = ReadPython(thread);
    if (!frames.frames.empty()) MixFrames(python_->interpreter(), frames, nullptr, thread.native);
  } else {
    constexpr size_t kCopySize = 256 << 10;
    Walk(reading,
         {{.pc = call.pc, .sp = call.sp},
          {},
          symbols::ReadProcessMemory(files_.pid(), call.sp, kCopySize)},
         true);
  }
}

void Dumper::ReadMutex(Reading& reading, const BlockedCall& call) {
  if (!reading.facts.waiting_for.empty()) return;
  if (const std::optional<pid_t> holder = python_ ? python_->FindGilWait(call) : std::nullopt) {
    reading.thread.waiting_for = python::kGil;
    reading.mutex_owner = *holder;
    // Its holder may have given it up and be waiting too by the time that it is read.
    reading.has_time_limit = true;
  } else if (const std::optional<MutexWait> wait = FindMutexWait(files_.pid(), call)) {
    reading.thread.waiting_for = fmt::format("pthread_mutex_t@{:x}", wait->mutex);
    reading.mutex_owner = wait->owner;
    reading.has_time_limit = wait->has_time_limit;
  }
}

// For a thread that may be anywhere.
void Dumper::Walk(Reading& reading, const CaughtThread& caught, bool is_still) {
  DumpedThread& thread = reading.thread;
  std::optional<hotspot::JavaStack> java;
  if (reading.java_thread != 0) {
    java = jvm_->WalkCaught(reading.java_thread, {caught.registers, caught.interpreter},
                            caught.stack, unwinder_, is_still);
  }
  if (java) {
    thread.java = std::move(*java);
    return;
  }
  const python::Stack frames = ReadPython(thread);
  bool is_deep = false;
  thread.native = unwinder_.UnwindCopy(caught.registers, caught.stack,
                                       {thread.id, Clock::Real().SteadyNow(), &is_deep});
  const python::EarlierCopy copy{files_.pid(), caught.registers.sp, caught.stack};
  if (!frames.frames.empty()) MixFrames(python_->interpreter(), frames, &copy, thread.native);
  if (frames.is_torn) MarkGap(python_->interpreter(), python::Gap::kTorn, thread.native);
}

python::Stack Dumper::ReadPython(DumpedThread& thread) {
  if (!python_) return {};
  python::Stack frames = python_->ReadStack(thread.inner_id);
  thread.python_name = python_->NameOf(thread.inner_id);
  return frames;
}

Indexes Dumper::CatchThoseThatRun(const Indexes& indexes) {
  std::vector<pid_t> ids;
  for (const size_t index : indexes) {
    if (readings_[index].is_running) ids.push_back(readings_[index].thread.id);
  }
  if (ids.empty() || is_perf_denied_ || time_for_catches_ <= 0ms) return indexes;
  const uint64_t collector = jvm_ ? jvm_->heap().CollectorState() : 0;
  const auto start = std::chrono::steady_clock::now();
  const Catch caught = CatchRunning(ids, kPatienceWithOneCatch);
  time_for_catches_ -= std::chrono::steady_clock::now() - start;
  is_perf_denied_ = caught.is_denied;
  if (jvm_) jvm_->Forget();
  Indexes left;
  for (const size_t index : indexes) {
    Reading& reading = readings_[index];
    const auto found = caught.threads.find(reading.thread.id);
    if (found != caught.threads.end()) Walk(reading, found->second, false);
    // A carrier may have taken up another virtual thread since its name was read.
    hotspot::JavaIdentity& mounted = reading.facts.mounted;
    if (reading.is_running && mounted.id != 0 &&
        jvm_->threads().Describe(reading.java_thread, "").mounted.id != mounted.id) {
      mounted = {};
    }
    // A collection may have freed code that was on the stack at the sample, and the walk would then
    // pass over that frame.
    if (found != caught.threads.end() && jvm_ && jvm_->heap().CollectorState() != collector)
      reading.thread.java = {};
    if (!reading.is_running || !HasStack(reading.thread)) left.push_back(index);
  }
  return left;
}

std::optional<size_t> Dumper::FindOwner(const Reading& waiter, const Indexes& candidates) const {
  const hotspot::OwnerMark& mark = waiter.facts.owner;
  if (waiter.mutex_owner == 0 && mark.address == 0 && mark.thread.id == 0 &&
      mark.locked_object == 0) {
    return std::nullopt;
  }
  for (const size_t index : candidates) {
    const Reading& other = readings_[index];
    if (waiter.mutex_owner != 0
            ? other.thread.inner_id == waiter.mutex_owner
            : other.facts.IsNamedBy(mark) && !(mark.is_monitor && &other == &waiter)) {
      return index;
    }
  }
  return std::nullopt;
}

// A thread that waits for a monitor may wake now and then, which spoils a try. So may a collector.
bool Dumper::IsDeadlock(const Indexes& cycle) {
  std::vector<Reading> before;
  before.reserve(cycle.size());
  for (const size_t index : cycle) before.push_back(readings_[index]);
  const auto waits_for_next = [&](size_t at) {
    const Reading& waiter = readings_[cycle[at]];
    const bool gives_up = waiter.has_time_limit || waiter.facts.state == "TIMED_WAITING";
    return !gives_up && FindOwner(waiter, {cycle[(at + 1) % cycle.size()]}).has_value();
  };
  bool is_closed = false;
  for (int tries = 1; tries <= kTries && !is_closed; ++tries) {
    is_closed = ReadWaiting(cycle, tries == kTries).empty();
    for (size_t at = 0; at < cycle.size(); ++at) is_closed = is_closed && waits_for_next(at);
  }
  for (const size_t index : cycle) has_doubt_ |= !is_closed && readings_[index].facts.is_in_doubt;
  for (size_t at = 0; at < cycle.size() && !is_closed; ++at) readings_[cycle[at]] = before[at];
  return is_closed;
}

void Dumper::FindOwnersAndDeadlocks() {
  Indexes all(readings_.size());
  std::iota(all.begin(), all.end(), 0);
  // Many threads wait for one lock, so the owner of the last is tried first.
  std::vector<std::optional<size_t>> owners;
  size_t last = 0;
  for (const Reading& reading : readings_) {
    std::optional<size_t> owner = FindOwner(reading, {last});
    if (!owner) owner = FindOwner(reading, all);
    owners.push_back(owner);
    last = owner.value_or(last);
  }
  uint32_t deadlocks = 0;
  for (const Indexes& cycle : FindCycles(owners)) {
    if (!IsDeadlock(cycle)) continue;
    ++deadlocks;
    for (const size_t index : cycle) readings_[index].thread.deadlock = deadlocks;
  }

  for (Reading& reading : readings_) {
    const hotspot::JavaThreadFacts& facts = reading.facts;
    DumpedThread& thread = reading.thread;
    thread.is_virtual = facts.mounted.id != 0;
    const hotspot::JavaIdentity& identity = thread.is_virtual ? facts.mounted : facts.platform;
    thread.java_id = identity.id;
    thread.java_name = identity.name;
    // To Java, the VM's own threads are runnable while they wait for work.
    if (!facts.state.empty() && !thread.java.frames.empty()) thread.state = facts.state;
    if (reading.mutex_owner != 0) thread.state = "BLOCKED";
    if (!facts.waiting_for.empty()) thread.waiting_for = facts.waiting_for;
    thread.owner = facts.owner.thread.name;
  }
  for (const size_t index : all) {
    const std::optional<size_t> owner = owners[index];
    has_doubt_ |= !owner && readings_[index].facts.is_in_doubt && !readings_[index].is_running &&
                  !readings_[index].thread.java.frames.empty();
    if (!owner) continue;
    readings_[index].thread.owner = readings_[*owner].thread.name();
    readings_[index].thread.owner_id = readings_[*owner].thread.inner_id;
  }
}

ThreadDump Dumper::Finish(bool may_read) {
  if (has_doubt_) {
    notices_.emplace_back(
        "the collector may have moved some locks, so an owner or a deadlock may be missing; a "
        "later try can find it");
  }
  ThreadDump dump{{}, std::move(notices_)};
  size_t uncaught = 0;
  const bool is_jvm = unwinder_.HasFile(hotspot::kJvmLibrary);
  for (Reading& reading : readings_) {
    DumpedThread& thread = reading.thread;
    if (reading.has_ended) continue;
    if (!may_read)
      thread = {.id = thread.id,
                .inner_id = thread.inner_id,
                .os_name = thread.os_name,
                .state = reading.first_state};
    if (reading.is_running && !HasStack(thread)) ++uncaught;
    if (is_jvm) thread.native.CutAtGeneratedCode();
    dump.threads.push_back(std::move(thread));
  }
  if (dump.threads.empty()) return {};
  if (!may_read) {
    dump.notices = {
        "the threads have no stacks or locks, since the process may not be traced; that takes its "
        "own user where kernel.yama.ptrace_scope is 0, and otherwise CAP_SYS_PTRACE, as root has"};
  } else if (uncaught != 0) {
    dump.notices.push_back(fmt::format(
        "{} had no stack to read, since {}", Counted(uncaught, "running thread"),
        is_perf_denied_ ? "perf events are not allowed here; see kernel.perf_event_paranoid"
                        : "no sample of it came in time; try again"));
  }
  return dump;
}

}  // namespace

ThreadDump DumpThreads(symbols::ModuleStore& store, const symbols::TargetFiles& files,
                       const std::function<bool(std::string_view)>& is_left_out) {
  return Dumper(store, files, true).Run(is_left_out);
}

std::vector<pid_t> ListDeadlockedThreads(symbols::ModuleStore& store,
                                         const symbols::TargetFiles& files) {
  const ThreadDump dump =
      Dumper(store, files, false).Run([](std::string_view /*name*/) { return false; });
  std::vector<pid_t> ids;
  for (const DumpedThread& thread : dump.threads) {
    if (thread.deadlock != 0) ids.push_back(thread.id);
  }
  return ids;
}

}  // namespace tailfin::threads
