// The Registry's part that takes up the processes of an earlier daemon, and finds those whose hello
// no daemon has heard.
#include <sys/stat.h>

#include <filesystem>
#include <set>

#include "common/base/error.hpp"
#include "common/process/perf/processor_sampling.hpp"
#include "common/process/process_owner.hpp"
#include "common/process/procfs.hpp"
#include "daemon/control/agent_mappings.hpp"
#include "daemon/control/registry.hpp"
#include "daemon/runtime/log.hpp"
#include "format/wire/agents_folder.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

constexpr const char* kAnyFaultArea = "tailfin-faults-";
constexpr const char* kDaemonEnded = "the daemon ended";
constexpr const char* kProcessEnded = "the process ended while no daemon ran";

// A process that was started with the agent passes it on, and one that was attached to does not.
FollowRule RuleOfEnvironment(pid_t pid, uid_t owner, Reach otherwise) {
  settings::Settings settings;
  if (!IsGuest(owner) || MayInspect(owner, pid))
    settings::ApplyOptions(ReadVariable(pid, "TAILFIN_SETTINGS").value_or(""), settings);
  const bool is_launched =
      perf::CanSampleProcessors() &&
      ReadVariable(pid, "LD_PRELOAD").value_or("").find("tailfin") != std::string::npos;
  return {owner, is_launched ? Reach::kTree : otherwise,
          std::make_shared<const settings::Settings>(std::move(settings))};
}

// Its forks share it, and the oldest of the line that has it is taken for its maker.
std::shared_ptr<FaultMemory> OpenFaults(pid_t pid, const symbols::Mapping& area) {
  const auto stat = ProcessStat::Read(pid);
  const bool is_fork = stat && std::ranges::count(FindMemories(stat->parent(), kAnyFaultArea),
                                                  area.inode, &symbols::Mapping::inode) != 0;
  const pid_t maker = is_fork ? 0 : pid;
  const Descriptor file = ReopenMapping(pid, area);
  return file ? std::make_shared<FaultMemory>(file, maker)
              : std::make_shared<FaultMemory>(area.inode, maker);
}

model::Nanos StartOf(const ProcessStat& stat) {
  const auto since_boot =
      static_cast<model::Nanos>(stat.start_time()) * (model::kSecond / sysconf(_SC_CLK_TCK));
  return model::Now() - wire::ReadNanos(CLOCK_BOOTTIME) + since_boot;
}

void TryToResume(pid_t pid, const std::function<void()>& resume) {
  try {
    resume();
  } catch (const std::exception& error) {
    LogWarning("a process is not resumed", {{"pid", pid}, {"cause", error.what()}});
  }
}

}  // namespace

void Registry::ResumeAll() {
  std::multimap<pid_t, Descriptor> kept;
  if (keeper_) kept = keeper_->Connect();
  std::map<uint64_t, Descriptor> buffers = systemd_.TakeStoredBuffers();
  for (const StoredStream& stream : repository_.ListUnended()) {
    const auto buffer = buffers.find(stream.identity.process.stream);
    const Descriptor file = buffer != buffers.end() ? std::move(buffer->second) : Descriptor();
    TryToResume(static_cast<pid_t>(stream.identity.process.pid),
                [&] { Resume(stream, kept, file); });
  }
  for (const auto& [id, file] : buffers) {
    if (!FindByStream(id)) systemd_.RemoveBuffer(id);
  }
  LeaveKeeperSoon();
  listener_.CatchUp();
  admissions_.AdmitAllNow();
  FindUnheardAgents(0, "no daemon ran");
}

void Registry::FindUnheardAgentsSoon(model::Nanos since) {
  if (overflow_since_) return;
  overflow_since_ = since - model::kSecond;  // A program takes a moment to get to its hello.
  loop_.After(model::kSecond, [this] {
    FindUnheardAgents(*std::exchange(overflow_since_, std::nullopt), kDaemonWasBusy);
  });
}

void Registry::FindUnheardAgents(model::Nanos since, std::string_view cause) {
  if (is_private_ || home_.empty()) return;
  std::error_code absent;
  std::set<std::string> paths;
  for (const std::string& folder : {home_, std::filesystem::canonical(home_, absent).string()}) {
    paths.insert("/memfd:" + wire::FaultAreaName(folder));
    paths.insert("/memfd:" + wire::FaultAreaName(folder + '/' + wire::kAgentsFolder));
  }
  // Those that have just begun are about to say so.
  listener_.CatchUp();
  for (const pid_t pid : ListNumbers("/proc")) {
    const auto stat = pid == getpid() || FindByPid(pid) ? std::nullopt : ProcessStat::Read(pid);
    if (!stat || StartOf(*stat) < since) continue;
    for (const symbols::Mapping& area : FindMemories(pid, kAnyFaultArea)) {
      if (!paths.contains(area.path)) continue;
      // This also keeps the backlog from filling during a long search.
      listener_.CatchUp();
      admissions_.AdmitNow(pid);
      if (!FindByPid(pid)) TryToResume(pid, [&] { AdmitUnheard(pid, area, cause); });
    }
  }
}

bool Registry::DrainLeftBuffer(const StoredStream& stream, const Descriptor& file, Phase phase) {
  if (!file || IsOfOlderVersion(file)) return false;
  auto memory = std::make_shared<const SharedMemory>(file);
  if (memory->header().stream != stream.identity.process.stream) return false;
  const model::Process& process = stream.identity.process;
  const FollowRule rule{stream.identity.owner};
  // It gets no pidfd, so it counts as ended, and another process with its pid is never sampled.
  const auto program = MakeProgram(static_cast<pid_t>(process.pid), {}, process.name, rule);
  program->state = Program::State::kLeft;
  Open(stream, {.program = program, .memory = std::move(memory), .rule = rule})->End(phase);
  return true;
}

// The memory comes from systemd, the keeper or /proc, so this works for a process that is stopped.
void Registry::Resume(const StoredStream& stream, std::multimap<pid_t, Descriptor>& kept,
                      const Descriptor& stored_buffer) {
  const auto pid = static_cast<pid_t>(stream.identity.process.pid);
  const uint64_t id = stream.identity.process.stream;
  Descriptor pidfd = OpenPidfd(pid);
  const auto stat = ProcessStat::Read(pid);
  if (!pidfd || IsReadable(pidfd) || !stat || stream.identity.boot != boot_ ||
      stat->start_time() != stream.identity.process_start) {
    if (DrainLeftBuffer(stream, stored_buffer, Phase::kEnd)) return;
    return MarkGap(stream, stream.identity.is_outside ? kDaemonEnded : kProcessEnded, false);
  }
  if (!stream.identity.rules.empty()) {
    rules_.Restore(pid, stat->start_time(), stream.identity.rules);
    rules_.Find(pid)->is_by_rule = stream.identity.is_by_rule;
    rules_.Find(pid)->is_declined = stream.identity.is_outside && !stream.is_sampled;
  }
  if (stream.identity.is_outside) return ResumeOutside(stream, std::move(pidfd), stat->name());

  if (struct stat status{}; fstat(stored_buffer.get(), &status) == 0 &&
                            !MayMapMemory(pid, status.st_ino) &&
                            DrainLeftBuffer(stream, stored_buffer, Phase::kReplaced)) {
    return;
  }

  std::vector<Descriptor> files;
  files.emplace_back(fcntl(stored_buffer.get(), F_DUPFD_CLOEXEC, 0));
  files.push_back(ReopenSharedMemory(pid));
  // Such an agent says hello by itself, and its process is then sampled from outside.
  if (IsOfOlderVersion(files.back())) return MarkGap(stream, "the daemon was upgraded", true);
  for (auto [entry, end] = kept.equal_range(pid); entry != end; ++entry)
    files.emplace_back(fcntl(entry->second.get(), F_DUPFD_CLOEXEC, 0));
  bool may_have_agent = symbols::ReadMappings(pid).empty();
  for (const symbols::Mapping& mapping : FindMemories(pid, wire::kMemoryName)) {
    if (!mapping.path.ends_with(wire::kMemoryName)) continue;
    may_have_agent = true;
    files.push_back(ReopenMapping(pid, mapping));
  }
  for (const Descriptor& file : files) {
    auto memory =
        file && !IsOfOlderVersion(file) ? std::make_shared<const SharedMemory>(file) : nullptr;
    if (!memory || memory->header().stream != id) continue;
    const FollowRule rule{stream.identity.owner, Reach::kForks};
    const bool has_timers = memory->header().cpu_interval != 0 || memory->header().is_detached != 0;
    const auto live =
        Open(stream, {.program = MakeProgram(pid, std::move(pidfd), stat->name(), rule),
                      .memory = std::move(memory),
                      .rule = rule,
                      .has_timers = has_timers});
    if (!stored_buffer) systemd_.StoreBuffer(id, file);
    KeepWhenThreadless(*live, file);
    return live->CheckProgram();
  }
  if (!may_have_agent) return MarkGap(stream, kProcessEnded, false);
  // Where /proc is closed to us, an agent that has its thread brings its memory when it next
  // connects.
  loop_.After(10 * model::kSecond, [this, id] {
    const auto stored = repository_.Find(id);
    if (stored && stored->ended == 0 && !FindByStream(id)) MarkGap(*stored, kProcessEnded, false);
  });
}

void Registry::ResumeOutside(const StoredStream& stream, Descriptor pidfd,
                             const std::string& name) {
  const auto pid = static_cast<pid_t>(stream.identity.process.pid);
  const std::vector<symbols::Mapping> areas = FindMemories(pid, kAnyFaultArea);
  MarkGap(stream, kDaemonEnded, stream.is_sampled);
  // A passive process that is detached keeps a stream, or the next daemon would take it for new.
  if ((!stream.is_sampled && areas.empty()) || FindByPid(pid)) return;
  FollowRule rule = RuleOfEnvironment(pid, stream.identity.owner,
                                      areas.empty() ? Reach::kProcess : Reach::kForks);
  if (rule.reach != Reach::kTree && !rules_.SelectorsOf(pid).empty()) {
    rule.reach = Reach::kTree;
    rule.is_standing = true;
  }
  settings::Settings settings = *rule.settings;
  settings::ApplyOptions(stream.settings, settings);
  std::shared_ptr<Program> program = FindProgram(pid);
  if (!program) program = MakeProgram(pid, std::move(pidfd), name, rule);
  if (!areas.empty()) program->SetFaults(OpenFaults(pid, areas.back()), true);
  Observer::Subject subject{.program = TakeOver(program), .rule = rule, .is_resumed = true};
  if (saved_counts_)
    subject.counts_from = saved_counts_->FindEarlier(stream.identity.process.stream);
  const auto live = OpenOutside(name, std::move(subject));
  live->Begin(settings, !stream.is_sampled);
  if (IsOfOlderVersion(ReopenSharedMemory(pid))) live->NoteOutdatedAgent();
}

void Registry::AdmitUnheard(pid_t pid, const symbols::Mapping& area, std::string_view cause) {
  Descriptor pidfd = OpenPidfd(pid);
  const auto stat = ProcessStat::Read(pid);
  const std::optional<uid_t> user = tailfin::OwnerOf(pid);
  // Another daemon maps the areas that it serves.
  if (!pidfd || !stat || !user || stat->name() == "tailfind" || hub_->Find(pid)) return;
  const std::shared_ptr<LiveStream> parent = FindByPid(stat->parent());
  const std::shared_ptr<FaultMemory> inherited = parent ? parent->program().faults() : nullptr;
  const bool is_fork = inherited && inherited->inode() == area.inode;
  const uid_t owner = is_fork ? parent->owner() : MayInspect(*user, pid) ? *user : geteuid();
  // A guest who has filled the backlog gains nothing by it. After a restart there is no such doubt.
  std::optional<UserQuotas::Meter> meter;
  if (cause == kDaemonWasBusy) {
    if (quotas_.Debt(owner) > 0)
      return quotas_.NoteRefusal({pid, owner, owner}, kNotRecorded, kTooManyStarts);
    meter.emplace(quotas_, owner);
  }
  const FollowRule rule = RuleOfEnvironment(pid, owner, Reach::kForks);
  const std::shared_ptr<Program> program = MakeProgram(pid, std::move(pidfd), stat->name(), rule);
  program->SetFaults(is_fork ? inherited : OpenFaults(pid, area), true);
  const auto live = OpenOutside(stat->name(), {.program = program, .rule = rule, .counts_from = 0});
  live->Begin(is_fork ? parent->settings() : *rule.settings, is_fork && parent->is_detached());
  if (live->is_detached()) return;
  StoreLoss(repository_, repository_.Find(program->stream).value().identity.process,
            {{std::min(StartOf(*stat), model::Now()), model::Now()}, cause});
}

void Registry::MarkGap(const StoredStream& stream, const char* cause, bool lasts_until_now) {
  // The process was alive until the last daemon ended, or that one would have ended the stream.
  const model::Nanos last_alive = std::max(stream.LastKnownTime(), last_daemon_ended_);
  const model::Nanos from = stream.LastEvent();
  const model::Nanos end = lasts_until_now ? INT64_MAX : last_alive + model::kSecond;
  const model::Nanos to = std::max(from, std::min(end, model::Now()));
  try {
    StoreLoss(repository_, stream.identity.process, {{from, to}, cause});
  } catch (const Error& error) {
    LogWarning("a gap is not recorded",
               {{"pid", stream.identity.process.pid}, {"cause", error.what()}});
  }
  repository_.EndStream(stream.identity.process.stream, to);
}

void Registry::KeepWhenThreadless(LiveStream& stream, const Descriptor& memory_file) {
  if (!keeper_) return;
  const auto file = std::make_shared<Descriptor>(fcntl(memory_file.get(), F_DUPFD_CLOEXEC, 0));
  stream.WhenThreadless([this, pid = stream.pid(), file] {
    keeper_->Hold(pid, *file);
    LeaveKeeperSoon();
  });
}

// Not at once, or each process of a build would start a keeper.
void Registry::LeaveKeeperSoon() {
  if (!keeper_ || std::exchange(will_leave_keeper_, true)) return;
  loop_.After(5 * model::kSecond, [this] {
    will_leave_keeper_ = false;
    const bool is_needed = std::ranges::any_of(
        streams_, [](const auto& entry) { return entry.second->is_threadless(); });
    is_needed ? LeaveKeeperSoon() : keeper_->Leave();
  });
}

}  // namespace tailfin::daemon
