#include "daemon/features/observe/observer.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include "common/base/error.hpp"
#include "common/process/perf/processor_sampling.hpp"
#include "common/process/procfs.hpp"
#include "common/process/wait_status.hpp"
#include "format/wire/clock.hpp"
#include "format/wire/levels.hpp"

namespace tailfin::daemon {
namespace {

constexpr const char* kNoHooks =
    "--alloc, --leaks, --lock and --profile record nothing in a process that is sampled from "
    "outside; --wall and --counter page-faults work there";

// For a count of the agent's, which could make a difference overflow.
model::Nanos Bounded(model::Nanos time) { return std::clamp<model::Nanos>(time, 0, INT64_MAX / 2); }

std::optional<model::Nanos> StartOfCount(const Observer::Subject& subject) {
  return subject.counts_from ? subject.counts_from : subject.program->count().start;
}

}  // namespace

Observer::Observer(symbols::TargetFiles files, std::shared_ptr<Hub> hub, Subject subject,
                   SendToAgent send_to_agent)
    : files_(std::move(files)),
      hub_(std::move(hub)),
      subject_(std::move(subject)),
      job_(std::make_shared<ObserverJob>(files_, hub_, subject_.program)),
      agent_ledger_(subject_.memory ? std::make_unique<AgentLedger>(subject_.memory->header(),
                                                                    StartOfCount(subject_))
                                    : nullptr),
      agent_walks_(subject_.memory ? std::make_shared<AgentWalks>(std::move(send_to_agent))
                                   : nullptr),
      is_python_(python::IsInterpreterFile(ReadProgramPath(files_.pid()))) {
  if (is_python_) subject_.program->needs_prompt_reading = true;
  if (!subject_.memory) job_->Listen();
}

Observer::~Observer() {
  if (subject_.saved_counts) subject_.saved_counts->Release(subject_.stream);
}

// Without a pidfd the process had gone before it was seen, and its id may be another's.
std::optional<model::Nanos> Observer::ReadClock() const {
  return *subject_.pidfd ? ReadCpuTime(files_.pid()) : std::nullopt;
}

wire::Hazard Observer::Hazard() const {
  const wire::Hazard hazard =
      subject_.memory ? subject_.memory->header().hazard.load() : wire::Hazard::kNone;
  return static_cast<size_t>(hazard) < wire::kHazardNames.size() ? hazard : wire::Hazard::kSandbox;
}

// An agent without its thread has only timers. Where the daemon cannot sample the kernel, the tools
// raise the agent's level for the settings that need more.
bool Observer::IsBeyondAgent(const settings::Settings& settings) const {
  if (subject_.memory->header().level != wire::Level::kSampling) return false;
  const bool needs_perf =
      settings.counter != nullptr || !settings.threads.empty() ||
      (settings.cpu_interval != 0 && settings.cpu_interval < wire::TimerResolution());
  // The agent's own samples would have the interpreter's frames, and not Python's.
  const bool reads_python = was_python_ && perf::CanSampleThreads() && MayTrace(files_);
  return (needs_perf && perf::CanSampleProcessors()) || reads_python ||
         (settings.cpu_interval != 0 && !has_timers_);
}

void Observer::OrderSamples() const {
  if (!subject_.memory || subject_.memory->header().level != wire::Level::kSampling) return;
  subject_.memory->header().cpu_interval = settings_ && !samples_cpu_ ? settings_->cpu_interval : 0;
}

void Observer::Configure(const settings::Settings* settings) {
  const auto settings_before = settings_;
  settings_ = settings != nullptr ? std::make_shared<const settings::Settings>(*settings) : nullptr;
  if (subject_.memory && subject_.memory->header().level != wire::Level::kSampling) {
    has_timers_ = settings != nullptr && settings->cpu_interval != 0;
  }
  was_python_ = is_python_;
  const wire::Hazard hazard = Hazard();
  if (known_hazard_.exchange(hazard) != hazard && hazard != wire::Hazard::kNone) {
    Notify(fmt::format("the agent has stepped back and leaves sampling to the daemon, since {}",
                       wire::kHazardNames.at(static_cast<size_t>(hazard))));
  }
  try {
    ConfigureHub();
  } catch (const Error&) {
    settings_ = settings_before;
    ConfigureHub();
    throw;
  }
  is_detached_ = settings == nullptr;
  has_new_settings_ = true;
  UpdateFaultArea();
  RestartAudit();
  ConfigureWall(settings);
  const bool wants_hooks =
      settings != nullptr && (settings->alloc_interval != 0 || settings->leaks ||
                              settings->lock_threshold || !settings->profile.empty());
  if (!std::exchange(wants_hooks_, wants_hooks) && wants_hooks && !subject_.memory) {
    if (subject_.is_asked_for) Notify(kNoHooks);
    // Its agent may yet come, and that of a fork is its parent's matter.
    owes_notice_of_hooks_ = !subject_.is_asked_for && !subject_.program->birth().is_fork;
  }
  const std::lock_guard lock(mutex_);
  if (settings != nullptr) thread_pattern_ = settings->threads;
}

void Observer::ConfigureHub() {
  const std::shared_ptr<Program>& program = subject_.program;
  samples_cpu_ = settings_ && (!subject_.memory || known_hazard_ != wire::Hazard::kNone ||
                               IsBeyondAgent(*settings_));
  OrderSamples();
  if (samples_cpu_) job_->Listen();
  const bool was_counted_only = std::exchange(is_counted_only_, false);
  const bool counts = samples_cpu_ && settings_->cpu_interval != 0;
  if (was_counted_only && !counts) program->ChangeClock({}, ReadClock());
  HandOverCount();
  rule_.settings = settings_;
  const Hub::Use use = samples_cpu_ ? Hub::Use::kSampled
                       : settings_  ? Hub::Use::kByAgent
                                    : Hub::Use::kDetached;
  try {
    for (const std::string& problem : hub_->Configure(program, use, rule_)) Notify(problem);
  } catch (const Error& error) {
    if (settings_->cpu_interval == 0 && settings_->counter == nullptr) return;
    if (subject_.is_asked_for) throw;
    if (!*subject_.pidfd || IsReadable(*subject_.pidfd)) return;
    Notify(error.what());
    is_counted_only_ = settings_->cpu_interval != 0;
    if (!is_counted_only_) return;
    program->ChangeClock({ClockChange::Kind::kDenied, settings_->cpu_interval}, ReadClock());
  }
  program->Announce();
}

// No CPU time may fall between the agent's samples, an earlier stream's and those from outside.
void Observer::HandOverCount() {
  const model::Nanos interval = settings_ ? settings_->cpu_interval : 0;
  std::optional<model::Nanos> since;
  if (agent_ledger_) {
    const bool is_selective =
        settings_ && !(settings_->threads.empty() && settings_->within.empty());
    since = agent_ledger_->Configure(samples_cpu_ ? 0 : interval, is_selective, ReadClock());
  } else if (!std::exchange(has_begun_, true)) {
    since = StartOfCount(subject_);
  }
  if (since && samples_cpu_ && interval != 0 && !subject_.program->count().has_clock) {
    subject_.program->ChangeClock({ClockChange::Kind::kAbsent, interval}, since);
  }
}

void Observer::End(Phase /*phase*/) {
  Program& program = *subject_.program;
  const std::optional<model::Nanos> reading = ReadClock();
  const std::optional<model::Nanos> last =
      agent_ledger_ ? agent_ledger_->Correct(reading) : reading;
  if (last) program.Push(CpuReading{*last});
  std::optional<model::Nanos> until = program.CloseCount();
  if (agent_ledger_ && !samples_cpu_) until = agent_ledger_->End(reading);
  if (subject_.counted_until) *subject_.counted_until = until;
}

void Observer::ConfigureWall(const settings::Settings* settings) {
  const model::Nanos interval = settings != nullptr ? settings->wall_interval : 0;
  const bool has_within = settings != nullptr && !settings->within.empty();
  const bool is_asked_for = settings != nullptr && settings->is_wall_asked_for;
  const std::tuple wanted(interval, is_asked_for, has_within);
  if (std::exchange(wall_settings_, wanted) == wanted) return;
  const bool samples =
      interval != 0 && *subject_.pidfd && subject_.program->state == Program::State::kRunning;
  if (!samples) return job_->SetWall(nullptr);
  const bool is_young = !std::exchange(has_sampled_waits_, true) && !subject_.is_asked_for &&
                        !subject_.is_resumed && ReadClock() < 100 * model::kMillisecond;
  job_->SetWall(
      std::make_shared<WallSampler>(WallSampler::Subject{files_, job_->process(), job_->runtimes(),
                                                         subject_.memory, agent_walks_, is_young},
                                    interval, is_asked_for, has_within));
  // Otherwise the sampler puts it in the recording, once it finds a thread that waits.
  if (is_asked_for) Notify(WaitReader::WhyNoStacks(files_, subject_.memory != nullptr));
}

// The waits of an idle process are written when it gets a chunk in any case.
void Observer::RouseWall(const ChunkSeries& series) {
  const model::Nanos now = wire::SteadyNow();
  const bool reports_all = series.has_chunk() && now - waits_reported_at_ >= 60 * model::kSecond;
  if (reports_all) waits_reported_at_ = now;
  if (has_run_ || reports_all) job_->RouseWall(reports_all);
}

void Observer::Receive(const wire::from_agent::Message& message, const Descriptor& /*descriptor*/) {
  const auto* const stacks = std::get_if<wire::from_agent::WaitingStacks>(&message);
  if (stacks != nullptr && agent_walks_) agent_walks_->Receive(stacks->bytes);
}

void Observer::Widen(Reach reach) { rule_.reach = std::max(rule_.reach, reach); }

void Observer::FollowDescendants() {
  if (rule_.reach == Reach::kTree) return;
  rule_.reach = Reach::kTree;
  rule_.is_standing = true;
  if (samples_cpu_) ConfigureHub();
}

void Observer::Notify(const std::string& message) {
  if (message.empty() || std::ranges::count(notices_, message) != 0) return;
  notices_.push_back(message);
  job_->AddNotice(message);
}

// A filter that is set up by inline system calls gets past the agent's hooks.
void Observer::UpdateFaultArea() {
  const std::shared_ptr<FaultMemory> faults = subject_.program->faults();
  if (!faults || faults->maker() != files_.pid() ||
      subject_.program->state != Program::State::kRunning)
    return;
  const auto filters = static_cast<uint32_t>(ProcessStatus::Read(files_.pid()).CountFilters());
  const std::lock_guard lock(mutex_);
  if (!filters_seen_) filters_seen_ = filters;
  has_new_filter_ |= filters > filters_seen_;
  faults->KeepStill(is_detached_ || has_new_filter_);
}

void Observer::RestartAudit() {
  const bool has_only_timers = subject_.memory && !samples_cpu_ && settings_ &&
                               settings_->cpu_interval != 0 && settings_->threads.empty() &&
                               subject_.memory->header().level == wire::Level::kSampling;
  const std::lock_guard lock(mutex_);
  audit_.reset();
  if (!has_only_timers) return;
  audit_.emplace(settings_->cpu_interval);
  if (const auto used = ReadClock())
    audit_->FindsMissingTime(*used, Bounded(subject_.memory->header().cpu_of_timed_threads));
}

void Observer::AuditTimers() {
  const std::lock_guard lock(mutex_);
  if (!audit_ || !cpu_time_ || subject_.program->state == Program::State::kReplaced) return;
  wire::Header& header = subject_.memory->header();
  if (header.cpu_at_hand_over != 0 ||
      !audit_->FindsMissingTime(*cpu_time_, Bounded(header.cpu_of_timed_threads)) ||
      IsReadable(*subject_.pidfd) || !perf::CanSampleThreads()) {
    return;
  }
  wire::Hazard none = wire::Hazard::kNone;
  header.hazard.compare_exchange_strong(none, wire::Hazard::kUnseenThreads);
  subject_.on_hazard();
}

int Observer::FindFatalSignal() const {
  const std::shared_ptr<FaultMemory> faults = subject_.program->faults();
  return faults ? faults->FindFatalSignal(job_->process().inner_pid().value_or(files_.pid())) : 0;
}

std::optional<Fault> Observer::TakeFault(Phase phase) const {
  const std::shared_ptr<FaultMemory> faults = subject_.program->faults();
  const Descriptor& pidfd = *subject_.pidfd;
  const bool has_ended = !pidfd || IsReadable(pidfd);
  // After an exec the id may belong to a later program, which has an area of its own.
  if (!faults || (!has_ended && subject_.program->state != Program::State::kReplaced))
    return std::nullopt;
  const std::optional<pid_t> inner_pid = job_->process().inner_pid();
  std::optional<Fault> fault = faults->Take(inner_pid.value_or(files_.pid()));
  if (phase != Phase::kEnd || is_detached_) return std::nullopt;
  const std::optional<int> status = pidfd ? FindWaitStatus(files_.pid(), pidfd) : std::nullopt;
  if (!fault && !inner_pid && status && WIFSIGNALED(*status)) {
    const model::Nanos age = wire::SteadyNow() - subject_.program->birth().time;
    if (const auto victim = faults->FindVictim(WTERMSIG(*status), model::Now() - age))
      fault = faults->Take(*victim);
  }
  return fault && fault->signal.HasEndedProcess(status) ? fault : std::nullopt;
}

void Observer::BeginSettling(Phase phase) {
  if (phase != Phase::kReplaced && owes_notice_of_hooks_.exchange(false) &&
      !subject_.program->faults()) {
    job_->AddNotice(kNoHooks);
  }
  if (samples_cpu_) hub_->Flush(*subject_.program);
  const bool is_final = EndsStream(phase);
  // A job that has not answered the last request is stuck in a file, and gets less time.
  const model::Nanos patience = job_->HasSettled() ? 10 * model::kSecond
                                : is_final         ? model::kSecond
                                                   : 20 * model::kMillisecond;
  using Kind = SampleReader::Settling;
  if (job_->RequestSettling(phase == Phase::kFlush ? Kind::kForDump : Kind::kFinal, is_final,
                            is_final ? TakeFault(phase) : std::nullopt)) {
    settling_ = {wire::SteadyNow() + patience, is_final};
  }
}

void Observer::CheckSettling() {
  const bool has_settled = job_->HasSettled();
  if (!has_settled && wire::SteadyNow() < settling_->deadline) return;
  if (!has_settled && settling_->is_final) job_->CountUnreadAsLost();
  settling_.reset();
}

void Observer::BeginPass(const Pass& /*pass*/) {
  const std::optional<model::Nanos> now = ReadClock();
  has_run_ = std::exchange(cpu_time_, now) != now || !now;
  has_drained_ = false;
  if (agent_ledger_) agent_ledger_->BeginPass(now);
}

void Observer::ReviewBlock(ChunkSeries& series, ProgressLog& log) {
  if (agent_ledger_) agent_ledger_->Weigh(series.chunk(), log, [this] { return ReadClock(); });
  recent_stacks_.NoteWaitingRows(series);
}

// It is not called while a full disk keeps the agent's samples waiting, which are not missing then.
void Observer::ReportProgress(ChunkSeries& /*series*/, ProgressLog& /*log*/, const Pass& /*pass*/) {
  has_drained_ = true;
}

void Observer::ForEachProgress(const std::function<void(wire::Progress&)>& visit) const {
  if (agent_ledger_) agent_ledger_->ForEachProgress(visit);
}

// Tells the next daemon how far the samples from outside have come.
void Observer::SaveCount(std::optional<model::Nanos> position, Phase phase) {
  if (!samples_cpu_ || EndsStream(phase)) return;
  if (has_new_settings_.exchange(false)) {
    const Program::Count count = subject_.program->count();
    position = std::max({position, count.start, saved_position_});
  }
  if (!position || position <= saved_position_) return;
  saved_position_ = position;
  if (agent_ledger_) return agent_ledger_->SkipTo(*position);
  if (subject_.saved_counts) subject_.saved_counts->Save(subject_.stream, *position);
}

// For a program that embeds Python. Most that have an agent end before their first routine pass.
void Observer::LookForLibpython() {
  if (std::exchange(has_sought_libpython_, true) || is_python_ || !subject_.memory ||
      subject_.memory->header().level != wire::Level::kSampling) {
    return;
  }
  is_python_ = std::ranges::any_of(symbols::ReadMappings(files_), [](const symbols::Mapping& code) {
    return code.is_executable && python::IsInterpreterFile(code.path);
  });
  if (is_python_) subject_.on_hazard();
}

void Observer::Contribute(ChunkSeries& series, Phase phase) {
  if (phase == Phase::kSeal) return;
  if (Hazard() != known_hazard_) subject_.on_hazard();
  const bool has_run = phase != Phase::kWaiting && has_run_;
  if (has_run) UpdateFaultArea();
  if (phase == Phase::kRoutine) {
    if (samples_cpu_) job_->HoldModules();
    RouseWall(series);
    LookForLibpython();
  } else if (phase != Phase::kWaiting) {
    BeginSettling(phase);
  }
  if (settling_) CheckSettling();
  Observations taken = job_->TakeObservations();
  if (has_run && !EndsStream(phase)) AuditTimers();
  if (agent_ledger_ && std::exchange(has_drained_, false)) agent_ledger_->Settle(phase, taken);
  if (phase != Phase::kWaiting) pass_phase_ = phase;
  SaveCount(taken.cpu_position, pass_phase_);
  if (taken.empty()) return;
  std::unique_lock lock(mutex_);
  const ThreadChoice choice{thread_pattern_, subject_.memory ? files_.pid() : 0};
  lock.unlock();
  WriteObservations(std::move(taken), choice, recent_stacks_, series);
}

}  // namespace tailfin::daemon
