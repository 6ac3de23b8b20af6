// The Registry's part that gives streams to the programs which the hub follows.
#include <fmt/core.h>

#include "common/base/error.hpp"
#include "common/base/text.hpp"
#include "common/process/perf/processor_sampling.hpp"
#include "common/process/process_owner.hpp"
#include "common/process/procfs.hpp"
#include "common/process/program_name.hpp"
#include "daemon/control/agent_mappings.hpp"
#include "daemon/control/registry.hpp"
#include "format/wire/clock.hpp"
#include "format/wire/levels.hpp"

namespace tailfin::daemon {
namespace {

// An agent has usually said hello by then, and a fork has usually been followed by its exec.
constexpr model::Nanos kTimeToSpeak = 20 * model::kMillisecond;
constexpr size_t kMaxReports = 256, kMaxNamesInReport = 20;

}  // namespace

std::shared_ptr<const settings::Settings> Registry::ParseSettings(std::string_view options) {
  settings::Settings settings;
  if (const std::string error = settings::ApplyOptions(options, settings); !error.empty())
    throw Error(error);
  return std::make_shared<const settings::Settings>(std::move(settings));
}

bool Registry::Follow(pid_t pid, uid_t caller, const std::string& options, bool is_outside) {
  if (!is_outside && !perf::CanSampleProcessors()) return false;
  const FollowRule rule{OwnerFor(pid, caller), Reach::kTree, ParseSettings(options), pid};
  std::shared_ptr<Program> program = FindProgram(pid);
  if (!program) program = MakeProgram(pid, OpenPidfd(pid), "", rule);
  program->is_taken = true;
  try {
    hub_->Configure(program, Hub::Use::kIgnored, rule);
  } catch (const Error&) {
    if (is_outside) throw;
    return false;
  }
  if (reports_.size() >= kMaxReports) reports_.erase(reports_.begin());
  reports_[pid] = {rule.owner};
  return true;
}

std::vector<std::string> Registry::ReportMissed(pid_t launched, uid_t caller) {
  const auto report = reports_.find(launched);
  if (report == reports_.end() || !MayUse(caller, report->second.owner)) return {};
  std::vector<std::string> lines;
  for (const auto& [cause, counts] : report->second.missed) {
    std::string names;
    for (const auto& [name, count] : counts) {
      names += fmt::format("{}{} ({})", names.empty() ? "" : ", ", Printable(name),
                           Counted(count, "time"));
    }
    lines.push_back(fmt::format("not recorded, since {}: {}", cause, names));
  }
  reports_.erase(report);
  return lines;
}

void Registry::NoteMissed(const Program& program, const std::string& name,
                          const std::string& cause) {
  const FollowRule& rule = program.birth().rule;
  rules_.NoteProblem(program.pid(), name, cause);
  quotas_.NoteRefusal({program.pid(), rule.owner, rule.owner}, kNotRecorded, cause);
  const auto report = reports_.find(rule.launched);
  if (report == reports_.end()) return;
  std::map<std::string, size_t>& counts = report->second.missed[cause];
  ++counts[counts.size() < kMaxNamesInReport || counts.contains(name) ? name : "others"];
}

std::shared_ptr<Program> Registry::MakeProgram(pid_t pid, Descriptor pidfd, const std::string& name,
                                               const FollowRule& rule) {
  const auto process = std::make_shared<ProcessHandle>(ProcessHandle{pid, std::move(pidfd)});
  return std::make_shared<Program>(
      Program::Birth{process, name, wire::SteadyNow(), rule, rule.settings});
}

void Registry::TakeNews() {
  for (std::shared_ptr<Program>& program : hub_->TakeNews()) {
    const bool is_new = !std::exchange(program->is_known, true);
    if (is_new && program->birth().is_fork)
      rules_.NoteFork(program->birth().parent, program->pid());
    if (is_new && !program->is_taken) {
      awaited_.emplace(program->pid(), program);
      young_.push_back(program);
    }
    if (program->state != Program::State::kRunning) ended_.push_back(std::move(program));
  }
}

void Registry::CatchUpWithHub() {
  TakeNews();
  if (!young_.empty() || !ended_.empty()) ReviewProgramsSoon();
}

// The last that had begun by `began`, which an agent has read from the steady clock.
std::shared_ptr<Program> Registry::FindProgram(pid_t pid, model::Nanos began) {
  std::shared_ptr<Program> running = hub_->Find(pid);
  TakeNews();
  std::vector<std::shared_ptr<Program>> programs;
  for (auto [entry, last] = awaited_.equal_range(pid); entry != last; ++entry) {
    if (began != INT64_MAX) programs.push_back(entry->second);
  }
  // One that was slow to speak has its stream already, and may have ended since.
  const std::shared_ptr<LiveStream> stream = began != INT64_MAX ? FindByPid(pid) : nullptr;
  if (stream && stream->program().state == Program::State::kLeft)
    programs.push_back(stream->shared_program());
  // The hub may have seen an exec since it was asked, and then this one is not the last.
  if (running) programs.push_back(std::move(running));
  std::ranges::stable_sort(programs, {}, [](const auto& program) { return program->birth().time; });
  std::shared_ptr<Program> found;
  for (const std::shared_ptr<Program>& program : programs) {
    if (!found || program->birth().time <= began) found = program;
  }
  return found;
}

// Null if the hub has not followed it. `inode` is that of the memory which the agent has sent.
std::shared_ptr<Program> Registry::FindProgramOfAgent(pid_t pid, model::Nanos began,
                                                      uint64_t inode) {
  std::shared_ptr<Program> program = FindProgram(pid, began);
  // In a time namespace the agent's clock is not ours, so an early time alone proves no exec.
  if (!program || program->birth().time <= began || MayMapMemory(pid, inode)) return program;
  program = std::make_shared<Program>(program->birth());
  program->state = Program::State::kReplaced;
  return program;
}

// For a program that is about to get a stream. The streams of its process must begin in order, and
// only one of them may be live.
std::shared_ptr<Program> Registry::TakeOver(std::shared_ptr<Program> program) {
  program->is_taken = true;
  std::vector<std::shared_ptr<Program>> earlier;
  for (auto [entry, last] = awaited_.equal_range(program->pid()); entry != last; ++entry) {
    if (entry->second->birth().time < program->birth().time) earlier.push_back(entry->second);
  }
  for (const std::shared_ptr<Program>& each : earlier) Record(each);
  const std::shared_ptr<LiveStream> own = FindByStream(program->stream);
  if (program->stream != 0) program = hub_->Renew(program);
  if (own) own->End(Phase::kReplaced);
  EndStreamBefore(*program);
  return program;
}

// A program that has ended may get its turn after a later one, whose stream must go on.
void Registry::EndStreamBefore(const Program& program) {
  const std::shared_ptr<LiveStream> known = FindByPid(program.pid());
  if (known && (program.state == Program::State::kRunning ||
                known->program().birth().time < program.birth().time)) {
    EndEarlierStream(program.pid());
  }
}

void Registry::ReviewProgramsSoon() {
  if (std::exchange(will_review_programs_, true)) return;
  loop_.After(kTimeToSpeak, [this] {
    will_review_programs_ = false;
    ReviewPrograms(wire::SteadyNow() - kTimeToSpeak);
  });
}

// A program that had ended before the agents are heard has said all that it will.
void Registry::ReviewPrograms(model::Nanos begun_by) {
  TakeNews();
  std::vector<std::shared_ptr<Program>> due;
  std::erase_if(young_, [&](const std::shared_ptr<Program>& program) {
    if (program->state == Program::State::kRunning && program->birth().time > begun_by)
      return false;
    due.push_back(program);
    return true;
  });
  std::ranges::move(std::exchange(ended_, {}), std::back_inserter(due));
  listener_.CatchUp();
  for (const std::shared_ptr<Program>& program : due) QueueProgram(program);
  // The end of a stream does not wait for the admission of others.
  for (const std::shared_ptr<Program>& program : due) {
    if (program->is_taken) admissions_.AdmitNow(program->pid());
  }
  if (!young_.empty() || !ended_.empty()) ReviewProgramsSoon();
}

void Registry::StopAwaiting(const std::shared_ptr<Program>& program) {
  for (auto [entry, last] = awaited_.equal_range(program->pid()); entry != last; ++entry) {
    if (entry->second != program) continue;
    awaited_.erase(entry);
    return;
  }
}

bool Registry::Claim(Program& program) {
  const Program::Birth& birth = program.birth();
  if (std::exchange(program.is_taken, true) || !birth.settings) return false;
  return !birth.is_fork || program.state != Program::State::kReplaced || program.HasSamples();
}

std::optional<FollowRule> Registry::ConsultRules(const Program& program) {
  const pid_t pid = program.pid();
  const std::optional<ProcessTraits> traits =
      program.state == Program::State::kRunning ? ProcessTraits::Read(pid) : std::nullopt;
  if (traits && traits->parent == getpid()) return std::nullopt;
  traits ? static_cast<void>(rules_.Match(*traits))
         : rules_.MatchName(pid, WithoutTitle(program.birth().name));
  const std::optional<RuleBook::Choice> choice = rules_.Choose(pid);
  if (!choice || rules_.Find(pid)->is_declined) return std::nullopt;
  rules_.Find(pid)->is_by_rule = true;
  FollowRule rule = program.birth().rule;
  rule.settings = std::make_shared<const settings::Settings>(choice->settings);
  return rule;
}

void Registry::Record(const std::shared_ptr<Program>& program) {
  if (!Claim(*program)) return;
  const Program::Birth& birth = program->birth();
  const uid_t owner = birth.rule.owner;
  const std::optional<FollowRule> rule =
      birth.rule.is_standing ? ConsultRules(*program) : birth.rule;
  if (!rule) {
    hub_->Configure(program, Hub::Use::kDetached, {});
    return;
  }
  try {
    if (quotas_.Debt(owner) > 0) throw Error(kTooManyStarts);
    const UserQuotas::Meter meter = quotas_.Charge(owner);
    EndStreamBefore(*program);
    OpenOutside(birth.name, {.program = program, .rule = *rule})
        ->Begin(rule->is_standing ? *rule->settings : *birth.settings);
  } catch (const std::exception& error) {
    NoteMissed(*program, birth.name, error.what());
    hub_->Configure(program, Hub::Use::kDetached, {});
  }
}

// The kernel takes its perf events from a process that gains privilege, and reports an exit.
void Registry::LookForSetId(Program& program) {
  const Program::Birth& birth = program.birth();
  const Descriptor& pidfd = birth.process->pidfd;
  if (program.state != Program::State::kLeft || !pidfd || IsReadable(pidfd)) return;
  const auto stat = ProcessStat::Read(program.pid());
  if (!stat || stat->IsExiting() || IsReadable(pidfd)) return;
  program.state = Program::State::kReplaced;
  if (const auto stream = FindByStream(program.stream)) stream->CatchUp();
  if (birth.rule.reach != Reach::kTree) return;
  if (IsGuest(birth.rule.owner) || !perf::CanSampleProcessors()) {
    return NoteMissed(program, stat->name(),
                      "only root may sample a program that gains privileges");
  }
  Discover(program.pid(), birth.rule, nullptr);
}

// For a process that should have been followed from its start.
void Registry::Discover(pid_t pid, const FollowRule& rule,
                        const std::shared_ptr<FaultMemory>& faults) {
  Descriptor pidfd = OpenPidfd(pid);
  const auto stat = ProcessStat::Read(pid);
  if (!pidfd || !stat || FindByPid(pid) || hub_->Find(pid)) return;
  const std::shared_ptr<Program> program = MakeProgram(pid, std::move(pidfd), stat->name(), rule);
  program->SetFaults(faults, true);
  try {
    hub_->Configure(program, Hub::Use::kSampled, rule);
  } catch (const Error&) {
    return;  // It has ended, or is not its owner's to see.
  }
  program->is_known = true;
  awaited_.emplace(pid, program);
  young_.push_back(program);
  ReviewProgramsSoon();
}

void Registry::AdmitPassive(const Peer& peer, Descriptor pidfd, const Descriptor& area,
                            const wire::from_agent::PassiveHello& hello) {
  const bool is_launched = hello.is_launched;
  const std::string_view status = hello.status;
  const auto faults = std::make_shared<FaultMemory>(area, peer.pid);
  FollowRule rule{peer.owner, is_launched ? Reach::kTree : Reach::kForks,
                  ParseSettings(SplitAt('\n', status).first)};
  std::shared_ptr<Program> program = FindProgramOfAgent(peer.pid, faults->began(), faults->inode());
  const bool was_followed = program != nullptr;
  if (!was_followed) {
    EndEarlierStream(peer.pid);
    program = MakeProgram(peer.pid, std::exchange(pidfd, {}), faults->ProcessName(), rule);
    if (!MayMapMemory(peer.pid, faults->inode())) program->state = Program::State::kReplaced;
  } else if (is_launched && program->birth().is_skipped) {
    return;
  } else if (program->state != Program::State::kRunning || !MayInspect(peer.owner, peer.pid)) {
    rule.owner =
        program->birth().rule.owner;  // Its samples may be from before it changed its user.
  }

  // The hub has no pidfd of a process that had been reaped before it saw the fork.
  std::shared_ptr<const Descriptor> own_pidfd;
  if (was_followed && !program->birth().process->pidfd) {
    own_pidfd = std::make_shared<const Descriptor>(std::move(pidfd));
  }

  // A program that was slow to speak has a stream already, which goes on.
  std::shared_ptr<LiveStream> stream = FindByStream(program->stream);
  const std::shared_ptr<FaultMemory> earlier = program->faults();
  if (!stream || stream->is_ending() || stream->memory() != nullptr || stream->is_detached() ||
      stream->owner() != rule.owner ||
      (earlier && is_launched && earlier->inode() != faults->inode())) {
    program = TakeOver(program);
    Observer::Subject subject{.program = program, .pidfd = own_pidfd, .rule = rule};
    if (is_launched && !was_followed)
      subject.counts_from = wire::CpuTimeBeforeProgram(ReadCpuTime(peer.pid).value_or(0));
    stream = OpenOutside(faults->ProcessName(), std::move(subject));
  }
  program->SetFaults(faults, is_launched && !earlier && !program->birth().is_fork);
  stream->Join(rule, SplitAt('\n', status).second);
  if (was_followed || !is_launched) return;
  if (program->state == Program::State::kReplaced) Discover(peer.pid, rule, nullptr);
  for (const auto& [pid, has_area] : recent_processes_.FindDescendants(peer.pid, faults->inode())) {
    Discover(pid, rule, has_area ? faults : nullptr);
  }
}

}  // namespace tailfin::daemon
