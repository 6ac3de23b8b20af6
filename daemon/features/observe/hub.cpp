#include "daemon/features/observe/hub.hpp"

#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>

#include "common/base/error.hpp"
#include "common/process/guests.hpp"
#include "common/process/perf/processor_sampling.hpp"
#include "common/process/process_owner.hpp"
#include "common/process/procfs.hpp"
#include "daemon/runtime/log.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

// For the changes of one process. Those of its further threads go unreported.
constexpr size_t kMaxChangeEvents = 2048;
constexpr model::Nanos kFineInterval = model::kMillisecond;
// For this long a program may have the fine clock, and a LastReading.
constexpr model::Nanos kYouth = model::kSecond;
constexpr const char* kMayNotTrace =
    "threads cannot be sampled from outside, since the process's user may not trace it";

SamplePlan PlanOf(const settings::Settings& settings) {
  return {settings.cpu_interval, settings.counter,
          settings.counter != nullptr ? settings.counter_period : 0};
}

// The main thread may have left, and its view of the memory with it.
symbols::CodeMap ReadCode(pid_t living_thread) {
  symbols::CodeMap code;
  for (symbols::Mapping& mapping : symbols::ReadMappings(living_thread)) {
    if (mapping.is_executable) code.Add({std::move(mapping)});
  }
  return code;
}

bool IsBeyond(uid_t owner, pid_t pid) { return IsGuest(owner) && !MayInspect(owner, pid); }

}  // namespace

void Hub::Stop() {
  std::unique_lock lock(mutex_);
  stops_ = true;
  if (wake_) eventfd_write(wake_.get(), 1);
  lock.unlock();
  if (thread_.joinable()) thread_.join();
  lock.lock();
  members_.clear();
  leaving_.clear();
  clocks_ = nullptr;
  rings_ = nullptr;
}

std::vector<std::string> Hub::Configure(const std::shared_ptr<Program>& program, Use use,
                                        const FollowRule& rule) {
  const std::lock_guard lock(mutex_);
  Drain();
  if (stops_ || program->state != Program::State::kRunning) return {};
  const pid_t pid = program->pid();
  auto known = members_.find(pid);
  const bool needs_events = use == Use::kSampled || use == Use::kIgnored;
  // Only the events of a process's own are taken away when it runs a set-id program, which a guest
  // must not see.
  if (known != members_.end() && needs_events &&
      ((rule.reach != Reach::kProcess && !known->second.tree->covers_forks) ||
       (known->second.tree->is_whole_host && (IsGuest(rule.owner) || rule.launched != 0) &&
        known->second.program == program))) {
    Remove(pid);
    known = members_.end();
  }
  const bool is_new = known == members_.end();
  if (is_new && !needs_events) return {};
  Member& member = is_new ? Follow(program, rule) : known->second;
  if (member.program != program) return {};  // Its stream has yet to hear of an exec.
  // This comes after the events, which the kernel takes from a process that runs a set-id program.
  const bool was_allowed =
      !is_new && member.use == Use::kSampled && member.rule.owner == rule.owner;
  if (needs_events && !was_allowed && IsBeyond(rule.owner, pid)) {
    if (is_new) Remove(pid);
    throw Error(kMayNotTrace);
  }
  if (needs_events) Widen(member, use, rule);
  if (rule.settings) member.settings = rule.settings;
  member.use = use;
  if (is_new && rule.reach == Reach::kTree && !member.tree->is_whole_host)
    PrepareDescendants(member);
  std::vector<std::string> problems = StartSamplers(member);
  const bool has_nothing = member.clock.kind != ClockChange::Kind::kProcessors &&
                           (!member.samplers || member.samplers->empty());
  if (!problems.empty() && has_nothing && use == Use::kSampled) {
    if (std::exchange(member.clock, {}) != ClockChange{})
      program->ChangeClock({}, ReadCpuTime(pid));
    throw Error(problems.front());
  }
  program->Announce();
  if (use == Use::kDetached) CloseWhatIsIdle();
  if (is_new || has_dense_plan_) eventfd_write(wake_.get(), 1);
  return problems;
}

void Hub::Widen(Member& member, Use use, const FollowRule& rule) {
  const bool was_on_the_way = member.rule.reach == Reach::kTree;
  if (use == Use::kIgnored ||
      (!was_on_the_way && (member.use == Use::kIgnored || rule.reach > member.rule.reach))) {
    member.rule = rule;
  }
  member.rule.owner = rule.owner;
}

Hub::Member& Hub::Follow(const std::shared_ptr<Program>& program, const FollowRule& rule) {
  if (!rings_) {
    rings_ = std::make_unique<ProcessorRings>();
    if (perf::CanFilterProcessors()) clocks_ = std::make_unique<ProcessorClocks>(*rings_);
  }
  if (!wake_) wake_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!thread_.joinable()) thread_ = std::thread([this] { Run(); });
  const bool may_share = rule.is_standing && clocks_ && !IsGuest(rule.owner);
  Member member{may_share ? ListenToHost() : nullptr, program, rule};
  if (member.tree) {
    ListThreads(member);
  } else {
    member.tree = std::make_shared<Tree>(*rings_);
    member.tree->covers_forks = rule.reach != Reach::kProcess || !perf::CanInheritInThreadsOnly();
    member.tree->rule = rule;
    ListenToThreads(member);
  }
  // The id has meant this process all along only if the process is still there.
  const Descriptor& pidfd = program->birth().process->pidfd;
  if (!pidfd || IsReadable(pidfd)) throw Error("the process has ended");
  if (member.reports_all) program->SetCode(ReadCode(member.threads.begin()->first));
  trees_[member.tree->changes.id()] = member.tree;
  ++member.tree->members;
  last_followed_ = wire::SteadyNow();
  // The first sample of a program that has been running for a while shows how deep it goes.
  if (rule.reach == Reach::kTree) last_new_code_ = last_followed_;
  return members_[program->pid()] = std::move(member);
}

// Null if the kernel refuses.
std::shared_ptr<Hub::Tree> Hub::ListenToHost() {
  if (std::shared_ptr<Tree> known = whole_host_.lock()) return known;
  auto tree = std::make_shared<Tree>(*rings_);
  tree->covers_forks = tree->is_whole_host = true;
  if (tree->changes.AddProcessors(perf::ChangeAttributes(), nullptr, {}) != 0) return nullptr;
  tree->changes.Enable(true);
  whole_host_ = tree;
  return tree;
}

// No record will tell of the end of a thread that is on its way out.
void Hub::ListThreads(Member& member) {
  const ProcessThreads process(member.program->pid());
  for (const pid_t thread : process.List()) {
    const std::optional<ProcessStat> stat = process.ReadStat(thread);
    if (stat && !stat->IsExiting()) member.threads[thread].name = stat->name();
  }
  if (member.threads.empty()) throw Error("the process has ended");
}

void Hub::ListenToThreads(Member& member) {
  perf_event_attr attributes = perf::ChangeAttributes();
  attributes.inherit = 1;
  attributes.inherit_thread = !member.tree->covers_forks;
  EventSet& changes = member.tree->changes;
  const ProcessThreads process(member.program->pid());
  int error = ESRCH;
  member.reports_all = ForEachThread(process, [&](pid_t thread) {
    if (changes.size() >= kMaxChangeEvents) return false;
    const int result = changes.AddThread(attributes, thread, {});
    if (result == 0) member.threads[thread].name = process.Name(thread);
    if (result != 0) error = result;
    return result == 0 || result == ESRCH;
  });
  if (member.threads.empty()) {
    throw Error("threads cannot be sampled from outside: " + ExplainPerfError(error));
  }
}

// These spare a new process the wait until the hub has heard of it.
void Hub::PrepareDescendants(Member& member) {
  const pid_t pid = member.program->pid();
  SamplePlan plan = PlanOf(*member.rule.settings);
  if (MayUseProcessorClock(member, plan.cpu_interval) && clocks_->Assign(pid, plan.cpu_interval)) {
    member.tree->enroller = clocks_->EnrollDescendants(pid, std::exchange(plan.cpu_interval, 0));
  }
  if (plan.empty()) return;
  member.tree->samplers = std::make_shared<ThreadSamplers>(*rings_, pid, plan, true);
  has_dense_plan_ |= plan.IsDense();
}

// A clock on a processor stays when a process runs a set-id program, so a guest's process can have
// it only if the hub is sure to hear of that. Nor may a guest interrupt everybody at a high rate.
bool Hub::MayUseProcessorClock(const Member& member, model::Nanos interval) const {
  if (!clocks_ || interval == 0 || !perf::ProcessFilter::CanSee(member.program->pid()))
    return false;
  return !IsGuest(member.rule.owner) || (member.reports_all && interval >= model::kMillisecond);
}

std::vector<std::string> Hub::StartSamplers(Member& member, std::optional<model::Nanos> since) {
  using Kind = ClockChange::Kind;
  const pid_t pid = member.program->pid();
  SamplePlan plan = member.use == Use::kSampled ? PlanOf(*member.settings) : SamplePlan{};
  has_dense_plan_ |= plan.IsDense();
  ClockChange clock{plan.cpu_interval != 0 ? Kind::kDenied : Kind::kOff, plan.cpu_interval};
  const std::shared_ptr<const ThreadSamplers>& inherited = member.tree->samplers;
  const bool inherits_clock = inherited && inherited->plan() == plan;
  const auto assigns = [&](model::Nanos interval) {
    return !inherits_clock && MayUseProcessorClock(member, interval) &&
           clocks_->Assign(pid, interval);
  };
  member.has_fine_clock =
      member.has_fine_clock && plan.cpu_interval > kFineInterval && assigns(kFineInterval);
  if (member.has_fine_clock) clock.interval = kFineInterval;
  if (member.has_fine_clock || assigns(plan.cpu_interval)) {
    clock.kind = Kind::kProcessors;
    plan.cpu_interval = 0;
  } else if (clocks_) {
    clocks_->Exclude(pid);
  }

  std::vector<std::string> problems;
  if (plan != (member.samplers ? member.samplers->plan() : SamplePlan{})) {
    member.samplers = nullptr;
    for (auto& [id, thread] : member.threads) thread.sampled_through = 0;
    if (inherited && inherited->plan() == plan) {
      member.samplers = inherited;
    } else if (!plan.empty()) {
      member.samplers = std::make_shared<ThreadSamplers>(*rings_, pid, plan, false);
      if (IsBeyond(member.rule.owner, pid)) member.samplers = nullptr;
      if (!member.samplers) problems.emplace_back(kMayNotTrace);
    }
  }
  if (member.samplers) {
    problems = member.samplers->problems();
    if (member.samplers->has_clock()) {
      clock.kind = member.samplers->sees_kernel() ? Kind::kThreads : Kind::kThreadsInUserMode;
    }
  }
  if (clock != member.clock) {
    member.program->ChangeClock(member.clock = clock, since ? since : ReadCpuTime(pid));
  }
  return problems;
}

void Hub::Remove(pid_t pid) {
  auto removed = members_.extract(pid);
  Member& member = removed.mapped();
  if (clocks_) clocks_->Forget(pid);
  --member.tree->members;
  if (member.program->state == Program::State::kRunning) {
    member.program->SetCode(std::nullopt);
    if (member.clock.kind != ClockChange::Kind::kOff)
      member.program->ChangeClock({}, ReadCpuTime(pid));
  } else if (member.samplers && member.samplers == member.tree->samplers) {
    leaving_[pid] = std::move(member);
  }
}

void Hub::EndYouth(Member& member) {
  if (wire::SteadyNow() - member.program->birth().time < kYouth) return;
  member.last_reading = {};
  if (std::exchange(member.has_fine_clock, false)) StartSamplers(member);
}

void Hub::CloseWhatIsIdle() {
  std::unordered_set<const Tree*> wanted;
  std::vector<pid_t> spent;
  for (auto& [pid, member] : members_) {
    EndYouth(member);
    const Descriptor& pidfd = member.program->birth().process->pidfd;
    if (!member.reports_all && (pidfd ? IsReadable(pidfd) : !ReadCpuTime(pid))) {
      End(member, Program::State::kLeft);
    } else if (member.use == Use::kSampled ||
               (member.rule.reach == Reach::kTree && member.use != Use::kDetached)) {
      wanted.insert(member.tree.get());
    }
  }
  std::vector<model::Nanos> intervals;
  has_dense_plan_ = false;
  for (const auto& [pid, member] : members_) {
    if (!wanted.contains(member.tree.get()) || member.program->state != Program::State::kRunning) {
      spent.push_back(pid);
      continue;
    }
    if (member.clock.kind == ClockChange::Kind::kProcessors)
      intervals.push_back(member.clock.interval);
    has_dense_plan_ |= member.use == Use::kSampled && PlanOf(*member.settings).IsDense();
    has_dense_plan_ |= member.tree->samplers && member.tree->samplers->plan().IsDense();
  }
  for (const pid_t pid : spent) Remove(pid);
  std::erase_if(leaving_, [](const auto& entry) { return !ReadCpuTime(entry.first); });
  std::erase_if(trees_, [](const auto& entry) { return entry.second.expired(); });
  if (clocks_) clocks_->CloseAllBut(intervals);
}

std::shared_ptr<Program> Hub::Renew(const std::shared_ptr<Program>& program) {
  const std::lock_guard lock(mutex_);
  Drain();
  auto next = std::make_shared<Program>(program->birth(), program.get());
  next->state = program->state.exchange(Program::State::kReplaced);
  next->is_known = next->is_taken = true;
  if (program->stream == 0) next->SetStartOfCount(program->count().start);
  const auto found = members_.find(program->pid());
  if (found != members_.end() && found->second.program == program) {
    Member& member = found->second;
    PushReading(member);
    program->CloseCount();
    member.clock = {};
    member.program = next;
  }
  return next;
}

std::shared_ptr<Program> Hub::Find(pid_t pid) {
  const std::lock_guard lock(mutex_);
  Drain();
  const auto found = members_.find(pid);
  return found == members_.end() ? nullptr : found->second.program;
}

void Hub::Flush(Program& program) {
  const std::lock_guard lock(mutex_);
  Drain();
  const auto found = members_.find(program.pid());
  if (found != members_.end() && found->second.program.get() == &program) {
    PushReading(found->second);
  } else if (program.state == Program::State::kRunning && program.count().has_clock) {
    // Its time is only counted, as where perf events are denied.
    if (const auto cpu_time = ReadCpuTime(program.pid())) program.Push(CpuReading{*cpu_time});
  }
}

std::vector<std::shared_ptr<Program>> Hub::TakeNews() {
  const std::lock_guard lock(mutex_);
  Drain();
  return std::exchange(news_, {});
}

// How long samples are left to gather, since each look costs two threads a wake-up. It is 0 if the
// rings are to say when. The rest of a deep stack, and Python's frames, must be read while they are
// still there. How deep new code goes is not known yet, and its file may soon be deleted.
model::Nanos Hub::ChooseNap() const {
  const model::Nanos now = wire::SteadyNow();
  if (has_dense_plan_ || now < prompt_until_ || now - last_new_code_ < 500 * model::kMillisecond) {
    return 0;
  }
  const auto capacity = static_cast<model::Nanos>(rings_->sample_bytes() / kStackCopy);
  const model::Nanos nap = std::min<model::Nanos>(capacity / 3, 25) * 10 * model::kMillisecond;
  return now - last_sample_ < nap ? nap : 0;
}

void Hub::Run() {
  prctl(PR_SET_NAME, "hub");
  setpriority(PRIO_PROCESS, gettid(), -10);  // If it may. Its work is brief, and cannot wait.
  std::unique_lock lock(mutex_);
  for (model::Nanos next_closing = 0; !stops_;) {
    try {
      Drain();
      if (wire::SteadyNow() >= next_closing) {
        next_closing = wire::SteadyNow() + model::kSecond;
        CloseWhatIsIdle();
      }
    } catch (const std::exception& error) {
      LogWarning("samples from outside are lost", {{"cause", error.what()}});
    }
    if (members_.empty() && leaving_.empty() &&
        wire::SteadyNow() - std::max(last_followed_, last_new_code_) > 10 * model::kSecond) {
      clocks_ = nullptr;
      rings_ = nullptr;
    }

    std::vector<pollfd> watched{{wake_.get(), POLLIN, 0}};
    const model::Nanos nap = rings_ ? ChooseNap() : 0;
    if (rings_) rings_->AddWatches(nap == 0, watched);
    const timespec timeout = wire::ToTimespec(nap != 0          ? nap
                                              : has_dense_plan_ ? 50 * model::kMillisecond
                                                                : model::kSecond);
    // A process that keeps starting threads or mapping code would wake the hub for each.
    const bool is_flooded = changes_since_birth_ > 256;
    lock.unlock();
    if (is_flooded) std::this_thread::sleep_for(std::chrono::milliseconds(3));
    ppoll(watched.data(), watched.size(), watched.size() > 1 ? &timeout : nullptr, nullptr);
    eventfd_t count = 0;
    if (watched[0].revents != 0) eventfd_read(watched[0].fd, &count);
    lock.lock();
  }
}

}  // namespace tailfin::daemon
