#include "common/process/guests.hpp"
#include "common/process/procfs.hpp"
#include "common/settings/pattern.hpp"
#include "daemon/features/observe/hub.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

// Each recorded member costs a descriptor.
constexpr size_t kMaxRecordedMembers = 8192, kMaxRecordedMembersOfGuest = 2048;
// After this many brief forks, with no long pause, the next ones begin with the fine clock.
constexpr int kBriefForksForFineClock = 2;
constexpr model::Nanos kPauseBetweenBriefForks = 2 * model::kSecond;
constexpr int64_t kSamplesOfFineClock = 10;

}  // namespace

void Hub::Drain() {
  if (!rings_) return;
  ProcessorRings::Batch batch = rings_->Take();
  const size_t changes_before = changes_since_birth_;
  if (batch.may_lack_changes) DistrustAll();
  for (perf::Record& record : batch.records) {
    // Taking a record may close its event.
    if (const EventSource* source = rings_->SourceOf(record))
      TakeRecord(record, EventSource(*source));
  }
  if (changes_since_birth_ == changes_before) changes_since_birth_ /= 2;
  for (const pid_t pid : std::exchange(touched_, {})) {
    const auto found = members_.find(pid);
    if (found == members_.end()) continue;
    Member& member = found->second;
    PushReading(member);
    if (member.samples >= kSamplesOfFineClock && std::exchange(member.has_fine_clock, false))
      StartSamplers(member);
    if (const model::Nanos deep = member.program->last_deep_stack; deep != 0)
      prompt_until_ = std::max(prompt_until_, deep + 60 * model::kSecond);
    if (member.program->needs_prompt_reading)
      prompt_until_ = std::max(prompt_until_, last_sample_ + 10 * model::kSecond);
    member.program->Announce();
  }
}

void Hub::TakeRecord(perf::Record& record, const EventSource& source) {
  using Kind = perf::Record::Kind;
  if (record.kind == Kind::kCount) return TakeCount(record, source);
  if (record.kind == Kind::kLost && source.kind != EventSource::Kind::kChanges) {
    unclaimed_losses_ += record.count;
  }
  auto found = members_.find(record.kind == Kind::kFork ? record.parent : record.pid);
  if (found == members_.end() && record.kind == Kind::kExec) {
    // The record of its fork has been lost.
    const std::shared_ptr<Tree> tree = trees_[source.set].lock();
    if (!tree || tree->rule.reach != Reach::kTree || tree->is_whole_host) return;
    ++tree->members;
    const auto process =
        std::make_shared<ProcessHandle>(ProcessHandle{record.pid, OpenPidfd(record.pid)});
    found = members_
                .emplace(record.pid,
                         Member{tree, std::make_shared<Program>(Program::Birth{process, ""}),
                                tree->rule})
                .first;
  }
  if (found == members_.end()) {
    if (source.kind == EventSource::Kind::kProcessorClock) clocks_->Forget(record.pid);
    if (source.kind == EventSource::Kind::kChanges) ++changes_since_birth_;
    return;
  }
  Member& member = found->second;
  if (record.kind == Kind::kSample) return TakeSample(member, record, source);
  if (source.set != member.tree->changes.id()) return;
  ++changes_since_birth_;
  if (record.kind == Kind::kFork) TakeFork(member, record);
  if (record.kind == Kind::kExec) TakeExec(member, record);
  if (record.kind == Kind::kExit) TakeExit(member, record);
  if (record.kind == Kind::kRename && member.threads.contains(record.thread)) {
    member.threads[record.thread].name = record.name;
  }
  if (record.kind == Kind::kMapping) {
    member.has_just_execed = false;
    if (record.mapping.inode != 0) last_new_code_ = wire::SteadyNow();
    member.program->AddCode(
        {std::move(record.mapping), record.time + model::Now() - wire::SteadyNow()});
  }
}

void Hub::TakeSample(Member& member, perf::Record& record, const EventSource& source) {
  const auto thread = member.threads.find(record.thread);
  const bool is_known = thread != member.threads.end();
  if (source.kind == EventSource::Kind::kProcessorClock) {
    if (member.clock.kind != ClockChange::Kind::kProcessors) return;
  } else if (!member.samplers || member.samplers->id() != source.set) {
    return;
  } else if (is_known) {
    pid_t& through = thread->second.sampled_through;
    if (through == 0) through = source.first_thread;
    if (through != source.first_thread) return;
  }
  // A thread runs on for a moment after the record of its exit, while its memory is taken apart.
  if (!is_known && member.reports_all && source.kind == EventSource::Kind::kProcessorClock) return;
  // The kernel does not say whose samples it has lost. The next one's is the best guess.
  if (unclaimed_losses_ != 0) member.program->AddLost(std::exchange(unclaimed_losses_, 0));
  member.program->Push(QueuedSample{
      record.time, record.thread, is_known && member.reports_all ? thread->second.name : "",
      source.period, source.counter, member.program->code(), std::move(record.sample)});
  if (source.counter == nullptr) ++member.samples;
  touched_.insert(record.pid);
  last_sample_ = wire::SteadyNow();
}

// A thread with two sets of events reports everything twice, which must change nothing.
void Hub::TakeFork(Member& parent, const perf::Record& record) {
  const auto forker = parent.threads.find(record.parent_thread);
  const std::string name =
      forker != parent.threads.end() ? forker->second.name : parent.program->birth().name;
  if (record.pid == record.parent) {
    parent.threads.try_emplace(record.thread, Thread{name});
    return;
  }
  if (!parent.tree->covers_forks) return;
  if (const auto known = members_.find(record.pid); known != members_.end()) {
    if (known->second.reports_all) return;
    End(known->second, Program::State::kLeft);  // The record of its exit has been lost.
    Remove(record.pid);
  }
  leaving_.erase(record.pid);
  Member& child =
      members_[record.pid] = {parent.tree, nullptr, parent.rule, parent.settings, parent.use};
  ++child.tree->members;
  child.threads[record.thread].name = name;
  const Reach reach = child.rule.reach;
  if (child.use == Use::kByAgent) child.use = reach == Reach::kTree ? Use::kSampled : Use::kIgnored;
  if (reach == Reach::kProcess) child.use = Use::kIgnored;
  const bool has_room =
      members_.size() <= kMaxRecordedMembers &&
      (!IsGuest(child.rule.owner) || child.tree->members <= kMaxRecordedMembersOfGuest);
  const auto process = std::make_shared<ProcessHandle>(
      ProcessHandle{record.pid, has_room ? OpenPidfd(record.pid) : Descriptor()});
  child.has_fine_clock = child.tree->brief_forks >= kBriefForksForFineClock &&
                         record.time - child.tree->last_brief_fork < kPauseBetweenBriefForks;
  Begin(child,
        {.process = process,
         .name = name,
         .time = record.time,
         .is_fork = true,
         .parent = record.parent},
        parent.program.get(), 0);
}

// Gives the reading of the process's clock at which the next program begins. The clock has run on
// since the record, so that is an estimate; the two programs add up exactly all the same.
std::optional<model::Nanos> Hub::CountUpToExec(Member& member, const perf::Record& record) {
  Program& program = *member.program;
  const Program::Birth& birth = program.birth();
  const std::optional<model::Nanos> last = program.count().last;
  // These two get no stream, so the next program has their time: a fork that only prepares the
  // exec, and the process that `run` has made for its command.
  if (last && birth.is_fork && member.samples == 0) return program.CloseCount();
  if (birth.name.empty()) return 0;
  const std::optional<model::Nanos> now = ReadCpuTime(record.pid);
  const model::Nanos since_record = std::max<model::Nanos>(wire::SteadyNow() - record.time, 0);
  if (!last) return now ? std::optional(std::max<model::Nanos>(*now - since_record, 0)) : now;
  const model::Nanos guess = *last + std::min(record.time - birth.time, member.clock.interval);
  if (now || member.samples != 0)
    program.Push(CpuReading{now ? std::clamp(guess, *now - since_record, *now) : guess});
  return program.CloseCount();
}

void Hub::TakeExec(Member& member, const perf::Record& record) {
  if (std::exchange(member.has_just_execed, true)) return;
  const std::optional<model::Nanos> since = CountUpToExec(member, record);
  End(member, Program::State::kReplaced);
  member.has_fine_clock = false;
  const pid_t through =
      member.threads.size() == 1 ? member.threads.begin()->second.sampled_through : 0;
  member.threads = {{record.thread, Thread{record.name, through}}};
  member.reports_all = true;
  bool is_skipped = false;
  if (member.rule.reach == Reach::kTree) {
    member.settings = member.rule.settings;
    const std::string& skip = member.settings->skip;
    is_skipped = !skip.empty() && settings::MatchesOsThread(skip, record.name);
    member.use = is_skipped ? Use::kIgnored : Use::kSampled;
  } else if (member.rule.reach == Reach::kForks || member.use != Use::kSampled) {
    member.use = Use::kIgnored;
  }
  Begin(member,
        {.process = member.program->birth().process,
         .name = record.name,
         .time = record.time,
         .is_skipped = is_skipped,
         .parent = member.program->birth().parent},
        nullptr, since);
}

// A fork of under a millisecond, as a shell makes them, would not be worth its samples.
void Hub::NoteEndOfFork(Member& member, model::Nanos time) {
  // A whole host always has such forks, and would always pay for the fine clock.
  if (member.clock.kind != ClockChange::Kind::kProcessors || member.tree->is_whole_host) return;
  const model::Nanos used = member.program->count().last.value_or(0);
  if (used < model::kMillisecond || used / 2 >= member.settings->cpu_interval) return;
  Tree& tree = *member.tree;
  if (time - std::exchange(tree.last_brief_fork, time) >= kPauseBetweenBriefForks)
    tree.brief_forks = 0;
  tree.brief_forks = std::min(tree.brief_forks + 1, kBriefForksForFineClock);
}

void Hub::TakeExit(Member& member, const perf::Record& record) {
  const bool was_known = member.threads.erase(record.thread) != 0;
  // A thread that execs takes over the id of the main one, which then exits for a second time.
  const bool has_changed_id =
      !was_known && record.thread == record.pid && IsGuest(member.rule.owner);
  if (!has_changed_id && !(member.reports_all && member.threads.empty())) return;
  if (!PushReading(member)) {
    if (const auto last = member.last_reading.Read()) member.program->Push(CpuReading{*last});
  }
  if (member.program->birth().is_fork) NoteEndOfFork(member, record.time);
  End(member, Program::State::kLeft);
  Remove(record.pid);
}

// A process that ends within its first interval has no sample of a thread's clock, and by the time
// that anybody looks, its parent has often taken its CPU time away.
void Hub::TakeCount(const perf::Record& record, const EventSource& source) {
  auto& holder = members_.contains(record.pid) ? members_ : leaving_;
  const auto found = holder.find(record.pid);
  if (found == holder.end() || source.kind != EventSource::Kind::kThreadClock) return;
  Member& member = found->second;
  member.counted += static_cast<model::Nanos>(record.count);
  if (&holder == &leaving_) member.program->Push(CpuReading{member.counted});
}

// A lost record may have been an exec, a mapping or an exit of any process.
void Hub::DistrustAll() {
  for (auto& [pid, member] : members_) {
    if (!std::exchange(member.reports_all, false)) continue;
    member.program->SetCode(std::nullopt);
    StartSamplers(member);
  }
}

void Hub::Begin(Member& member, Program::Birth birth, Program* parent,
                std::optional<model::Nanos> since) {
  birth.rule = member.rule;
  if (member.use == Use::kSampled) birth.settings = member.settings;
  const bool is_news = birth.settings || birth.is_skipped;
  member.program = std::make_shared<Program>(std::move(birth), parent);
  if (parent == nullptr) member.program->SetCode(symbols::CodeMap());
  member.clock = {};
  member.samples = 0;
  StartSamplers(member, since);
  // The clocks that a whole tree inherits report their counts by themselves.
  const bool reports_count =
      member.samplers && member.samplers == member.tree->samplers && member.samplers->has_clock();
  if (member.clock != ClockChange{} && !reports_count && !member.last_reading.is_open() &&
      member.program->birth().process->pidfd) {
    const pid_t pid = member.program->pid();
    if (const auto cpu_time = ReadCpuTime(pid)) member.last_reading = {pid, *cpu_time};
  }
  if (is_news) AddNews(member.program);
  last_new_code_ = wire::SteadyNow();
  changes_since_birth_ = 0;
}

void Hub::End(Member& member, Program::State state) {
  member.program->Announce();
  member.program->state = state;
  if (member.use != Use::kIgnored || member.rule.reach == Reach::kTree) AddNews(member.program);
}

void Hub::AddNews(const std::shared_ptr<Program>& program) {
  if (news_.empty()) on_news_();
  news_.push_back(program);
}

bool Hub::PushReading(Member& member) {
  if (member.clock.kind == ClockChange::Kind::kOff) return false;
  const std::optional<model::Nanos> cpu_time = ReadCpuTime(member.program->pid());
  if (cpu_time) member.program->Push(CpuReading{*cpu_time});
  return cpu_time.has_value();
}

}  // namespace tailfin::daemon
