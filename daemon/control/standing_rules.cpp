#include "daemon/control/standing_rules.hpp"

#include <fmt/core.h>

#include "common/base/error.hpp"
#include "common/process/guests.hpp"
#include "common/process/hotspot/jvm_process.hpp"
#include "common/process/process_owner.hpp"
#include "common/process/procfs.hpp"
#include "daemon/runtime/log.hpp"
#include "format/wire/levels.hpp"

namespace tailfin::daemon {
namespace {

constexpr model::Nanos kScanInterval = 250 * model::kMillisecond;
// By then the next program of a process has a stream, if the hub or its agent gives it one.
constexpr model::Nanos kTimeForNextStream = 40 * model::kMillisecond;
// A program that ends sooner is not worth an agent, and a JVM takes about this long to listen.
constexpr model::Nanos kAgeForAgent = 500 * model::kMillisecond;
// By then `tailfin detach` has had the agent give back what it can.
constexpr model::Nanos kTimeToDetach = model::kSecond;
constexpr ptrdiff_t kMostRulesOfUser = 64;
constexpr int kMostNamesOfRule = 6;

// 0 if there is no such process.
uint64_t StartTimeOf(pid_t pid) {
  const auto stat = ProcessStat::Read(pid);
  return stat && (stat->state() != 'Z' || stat->threads() > 1) ? stat->start_time() : 0;
}

bool IsSameRule(const control::Rule& one, const control::Rule& other) {
  return one.selector() == other.selector() && one.owner() == other.owner() &&
         one.is_from_file() == other.is_from_file() && one.is_plain() == other.is_plain() &&
         one.holder() == other.holder();
}

void AddOptions(control::Rule& rule, const std::string& options) {
  settings::Settings settings;
  settings::ApplyOptions(rule.options(), settings);
  if (const std::string error = settings::ApplyOptions(options, settings); !error.empty())
    throw Error(error);
  rule.set_options(settings::FormatChange({}, settings));
}

bool WantsAgent(pid_t pid, const settings::Settings& settings, control::Rule::Agents agents) {
  if (agents == control::Rule::NEVER) return false;
  if (wire::NeedsProbes(settings)) return true;
  if (agents != control::Rule::ALSO_IN_JVMS && !wire::NeedsAgentInJvm(settings)) return false;
  return std::ranges::any_of(symbols::ReadMappings(pid), [](const symbols::Mapping& mapping) {
    return mapping.path.ends_with(hotspot::kJvmLibrary) || mapping.path.ends_with("/libjli.so");
  });
}

}  // namespace

void StandingRules::Load(RuleBook& book, const std::string& saved_path,
                         const std::vector<control::Rule>& of_file) {
  for (const control::Rule& rule : of_file) book.Add(rule);
  control::SavedRules saved;
  if (!saved_path.empty() && !saved.ParseFromString(ReadWholeFile(saved_path).value_or(""))) {
    LogWarning("the rules of earlier commands are lost, since their file is damaged",
               {{"file", saved_path}});
    return;
  }
  for (const control::Rule& rule : saved.rules()) {
    if (rule.boot().empty() || rule.boot() == ReadBootId()) book.Add(rule);
  }
}

StandingRules::StandingRules(EventLoop& loop, Registry& registry, RuleBook& book, Options options)
    : loop_(loop),
      registry_(registry),
      book_(book),
      saved_path_(std::move(options.saved_path)),
      helpers_(loop, std::move(options.home), options.is_host_wide) {
  registry_.OnChangeOfStream([this](pid_t pid) { SettleSoon(pid); });
  if (book_.rules().empty() && book_.members().empty()) return;
  DropEndedRules();
  ScanAll();
}

void StandingRules::Save() const {
  if (saved_path_.empty()) return;
  control::SavedRules saved;
  for (const auto& [id, rule] : book_.rules()) {
    if (rule.message.is_from_file()) continue;
    control::Rule& copy = *saved.add_rules() = rule.message;
    copy.clear_matched();
    copy.clear_failures();
    copy.clear_problems();
  }
  if (saved.rules().empty()) return static_cast<void>(unlink(saved_path_.c_str()));
  try {
    ReplaceFile(saved_path_, saved.SerializeAsString());
  } catch (const Error& error) {
    LogWarning("the next daemon will not have the rules", {{"cause", error.what()}});
  }
}

// A process keeps a selector that is still in the file, since the parent through which it was
// chosen may have gone.
void StandingRules::SetRulesOfFile(const std::vector<control::Rule>& rules) {
  std::vector<RuleId> old;
  for (const auto& [id, rule] : book_.rules()) {
    if (rule.message.is_from_file()) old.push_back(id);
  }
  const auto is_unchanged = [&](RuleId id, const control::Rule& rule) {
    const control::Rule& known = book_.rules().at(id).message;
    return IsSameRule(known, rule) && known.options() == rule.options() &&
           known.agents() == rule.agents();
  };
  if (std::ranges::equal(old, rules, is_unchanged)) return;
  std::map<pid_t, std::vector<std::string>> selectors;
  for (const auto& [pid, member] : book_.members()) selectors[pid] = book_.SelectorsOf(pid);
  for (const RuleId id : old) book_.Remove(id);
  for (const control::Rule& rule : rules) book_.Add(rule);
  for (const auto& [pid, known] : selectors) book_.Restore(pid, book_.Find(pid)->start_time, known);
  ScanAll();
}

std::vector<control::Rule> StandingRules::Add(const Peer& peer, const control::Rule& rule) {
  const Selector selector = Selector::Parse(rule.selector());
  if (selector.empty()) throw Error("a rule needs a selector");
  control::Rule checked;
  checked.set_selector(selector.Format());
  checked.set_agents(rule.agents());
  checked.set_is_plain(rule.is_plain() && selector.root() != 0);
  checked.set_owner(IsGuest(peer.user) ? peer.user : geteuid());
  if (rule.is_temporary()) {
    checked.set_is_temporary(true);
    checked.set_holder(peer.pid);
    checked.set_holder_start(StartTimeOf(peer.pid));
  }
  if (rule.is_temporary() || selector.root() != 0) checked.set_boot(ReadBootId());
  if (const pid_t root = selector.root(); root != 0) {
    checked.set_root_start(StartTimeOf(root));
    if (checked.is_plain() && (checked.root_start() == 0 || IsByRule(root))) return {};
    if (checked.root_start() == 0) throw Error(fmt::format("there is no process {}", root));
  }

  DropEndedRules();
  auto& rules = book_.rules();
  auto known = std::ranges::find_if(
      rules, [&](const auto& entry) { return IsSameRule(entry.second.message, checked); });
  if (known == rules.end()) {
    const auto count = std::ranges::count_if(rules, [&](const auto& entry) {
      const control::Rule& other = entry.second.message;
      return other.owner() == checked.owner() && other.is_plain() == checked.is_plain();
    });
    if (!checked.is_plain() && count >= kMostRulesOfUser) {
      throw Error(
          "one user may have 64 rules; `tailfin daemon status` lists them, and `tailfin "
          "detach` with the same selector ends one");
    }
    if (checked.is_plain() && registry_.FindByPid(selector.root()) == nullptr) return {};
    AddOptions(checked, rule.options());
    known = rules.find(book_.Add(checked));
  } else {
    AddOptions(known->second.message, rule.options());
    known->second.message.set_agents(rule.agents());
    known->second.message.set_root_start(checked.root_start());
    for (auto& [pid, member] : book_.members()) {
      if (std::ranges::count(member.rules, known->first) != 0) member.is_declined = false;
    }
  }
  Save();
  if (checked.is_plain()) {
    // Its stream stays as it is, and only a later one is this rule's.
    if (const auto traits = ProcessTraits::Read(selector.root())) book_.Match(*traits);
    return {};
  }
  is_command_waiting_ = true;
  ScanAll();
  is_command_waiting_ = false;
  return Describe(peer.user, checked.selector());
}

std::vector<control::Rule> StandingRules::Change(uid_t caller, const control::Rule& change) {
  for (auto& [id, rule] : book_.rules()) {
    control::Rule& message = rule.message;
    if (message.selector() != change.selector() || message.is_from_file() || message.is_plain() ||
        !MayUse(caller, message.owner())) {
      continue;
    }
    AddOptions(message, change.options());
    Save();
  }
  return Describe(caller, change.selector());
}

std::vector<control::Rule> StandingRules::Remove(const Peer& peer, const control::Rule& rule) {
  std::vector<control::Rule> described = Describe(peer.user, rule.selector());
  std::vector<RuleId> ids;
  for (const auto& [id, known] : book_.rules()) {
    const control::Rule& message = known.message;
    if (message.selector() == rule.selector() && !message.is_from_file() &&
        MayUse(peer.user, message.owner()) &&
        (!rule.is_temporary() || std::cmp_equal(message.holder(), peer.pid))) {
      ids.push_back(id);
    }
  }
  for (const RuleId id : ids) Erase(id);
  return described;
}

void StandingRules::Erase(RuleId id) {
  const std::vector<pid_t> members = book_.Remove(id);
  Save();
  for (const pid_t pid : members) Settle(pid);
}

// A tree lasts as long as any of its processes does.
void StandingRules::DropEndedRules() {
  std::vector<RuleId> ended;
  for (const auto& [id, rule] : book_.rules()) {
    const control::Rule& message = rule.message;
    const auto is_member = [&, id = id](const auto& entry) {
      return std::ranges::count(entry.second.rules, id) != 0;
    };
    const bool has_lost_holder =
        message.is_temporary() &&
        StartTimeOf(static_cast<pid_t>(message.holder())) != message.holder_start();
    const pid_t root = rule.selector.root();
    if (has_lost_holder || (root != 0 && std::ranges::none_of(book_.members(), is_member) &&
                            StartTimeOf(root) != message.root_start())) {
      ended.push_back(id);
    }
  }
  for (const RuleId id : ended) Erase(id);
}

std::vector<control::Rule> StandingRules::Describe(uid_t caller, const std::string& selector) {
  std::vector<control::Rule> described;
  for (const auto& [id, rule] : book_.rules()) {
    if (rule.message.is_plain() || !MayUse(caller, rule.message.owner()) ||
        (!selector.empty() && rule.message.selector() != selector)) {
      continue;
    }
    control::Rule& message = described.emplace_back(rule.message);
    for (const auto& [pid, member] : book_.members()) {
      const std::shared_ptr<LiveStream> stream =
          std::ranges::count(member.rules, id) != 0 ? registry_.FindByPid(pid) : nullptr;
      if (!stream || stream->is_detached() || !MayUse(caller, stream->owner())) continue;
      message.set_recording(message.recording() + 1);
      if (message.names_size() < kMostNamesOfRule &&
          std::ranges::count(message.names(), stream->name()) == 0) {
        message.add_names(stream->name());
      }
    }
  }
  return described;
}

void StandingRules::NoteDetach(pid_t pid, uid_t caller) {
  RuleBook::Member* const member = book_.Find(pid);
  if (member == nullptr) return;
  member->is_declined = true;
  for (const RuleId id : std::vector(member->rules)) {
    if (book_.rules().at(id).message.is_plain()) Erase(id);
  }
  if (IsGuest(caller)) loop_.After(kTimeToDetach, [this, pid] { ReturnToRoot(pid); });
}

// A user ends their own recording, and not the one that root's rule asks for.
void StandingRules::ReturnToRoot(pid_t pid) {
  RuleBook::Member* const member = book_.Find(pid);
  if (member == nullptr || !member->is_declined) return;
  const auto is_guests = [&](RuleId id) { return IsGuest(book_.rules().at(id).message.owner()); };
  if (std::ranges::all_of(member->rules, is_guests)) return;
  std::erase_if(member->rules, is_guests);
  member->is_declined = false;
  if (const auto stream = registry_.FindByPid(pid); stream && stream->is_detached()) stream->End();
  Settle(pid);
}

void StandingRules::NoteSettings(pid_t pid, const std::string& options) {
  RuleBook::Member* const member = book_.Find(pid);
  if (member == nullptr) return;
  member->is_declined = false;
  for (const RuleId id : member->rules) {
    control::Rule& rule = book_.rules().at(id).message;
    if (!rule.is_plain() || options.empty()) continue;
    AddOptions(rule, options);
    Save();
  }
}

bool StandingRules::IsByRule(pid_t pid) {
  const RuleBook::Member* const member = book_.Find(pid);
  return member != nullptr && member->is_by_rule;
}

void StandingRules::ScanSoon() {
  if (!book_.IsSearching()) return scan_.Forget();
  if (std::exchange(will_scan_, true)) return;
  loop_.After(kScanInterval, [this] {
    will_scan_ = false;
    ScanSoon();
    if (book_.IsSearching()) Scan();
  });
}

void StandingRules::ScanAll() {
  scan_.Forget();
  is_first_scan_ = true;
  Scan();
  is_first_scan_ = false;
  ScanSoon();
}

void StandingRules::Scan() {
  const ProcessScan::Findings findings =
      scan_.Run([&](pid_t pid) { return book_.HasEveryRule(pid); });
  // The book hears of every fork so far, so that it forgets no parent whose children it needs.
  if (findings.has_listed) registry_.CatchUpWithHub();
  for (const ProcessTraits& process : findings.changed) {
    // The daemon's own helpers would fit a rule for everything.
    if (process.parent == getpid()) continue;
    if (book_.Match(process) || is_first_scan_) Settle(process.pid);
  }
  if (findings.has_listed) {
    std::erase_if(book_.members(), [&](const auto& entry) {
      const pid_t pid = entry.first;
      return !scan_.Has(pid) && !registry_.IsAwaited(pid) && !ReadCpuTime(pid);
    });
  }
  DropEndedRules();
}

void StandingRules::SettleSoon(pid_t pid) {
  if (book_.Find(pid) == nullptr) return;
  loop_.After(kTimeForNextStream, [this, pid] {
    Settle(pid);
    if (!book_.IsSearching()) DropEndedRules();
  });
}

void StandingRules::Settle(pid_t pid) {
  RuleBook::Member* const member = book_.Find(pid);
  if (member == nullptr || registry_.IsAwaited(pid)) return;
  const std::shared_ptr<LiveStream> stream = registry_.FindByPid(pid);
  // After a restart of the daemon, an agent hears nothing until it has called again.
  if (stream && stream->AwaitsAgent() && !stream->is_detached()) return;
  const std::optional<RuleBook::Choice> choice = book_.Choose(pid);
  if (!stream && (member->start_time == 0 || StartTimeOf(pid) != member->start_time)) {
    // While rules search, the scan forgets it, once it knows all its children.
    if (!book_.IsSearching()) book_.members().erase(pid);
  } else if (!choice) {
    if (stream && member->is_by_rule && !stream->is_detached())
      stream->Ask(LiveStream::Request::kDetach, "", [](const LiveStream::Answer&) {});
    book_.members().erase(pid);
  } else if (member->is_declined) {
    return;
  } else if (!stream || (stream->memory() == nullptr && stream->is_detached()) ||
             (member->is_by_rule && IsGuest(choice->owner) && stream->owner() != choice->owner)) {
    Begin(pid, *member, *choice);
  } else {
    Update(*stream, *member, *choice);
  }
}

void StandingRules::Begin(pid_t pid, RuleBook::Member& member, const RuleBook::Choice& choice) {
  try {
    const std::shared_ptr<LiveStream> stream =
        registry_.RecordForRule(pid, choice, !is_first_scan_);
    // The Registry may have told the book of further processes, which moves no member.
    if (RuleBook::Member* const still = book_.Find(pid)) Update(*stream, *still, choice);
  } catch (const std::exception& error) {
    const auto stat = ProcessStat::Read(pid);
    if (!stat || stat->IsExiting() || book_.Find(pid) != &member) return;
    member.is_declined = true;
    book_.NoteProblem(pid, stat->name(), error.what());
  }
}

// A recording that somebody else has asked for keeps its settings, and only gains the labels.
void StandingRules::Update(LiveStream& stream, RuleBook::Member& member,
                           const RuleBook::Choice& choice) {
  if (stream.is_ending() || stream.is_detached() || !MayUse(choice.owner, stream.owner())) return;
  const bool is_new = std::exchange(member.stream, stream.id()) != stream.id();
  const std::string wanted = settings::FormatSettings(choice.settings);
  const std::string applied = std::exchange(member.applied, wanted);
  settings::Settings before, after = stream.settings();
  settings::ApplyOptions(applied, before);
  if (member.is_by_rule && !applied.empty() && !is_new) {
    settings::ApplyOptions(settings::FormatChange(before, choice.settings), after);
  } else if (choice.follows_children) {
    for (const auto& [key, value] : choice.settings.labels) {
      if (settings::FindLabel(after.labels, key).empty())
        settings::SetLabel(fmt::format("{}={}", key, value), after.labels);
    }
  }
  if (const std::string change = settings::FormatChange(stream.settings(), after); !change.empty())
    stream.Ask(LiveStream::Request::kResume, change, [](const LiveStream::Answer&) {});
  if (choice.follows_children) stream.JoinRules(book_.SelectorsOf(stream.pid()));
  if (member.is_by_rule && !is_command_waiting_ && (is_new || applied != wanted))
    OrderAgent(stream);
}

void StandingRules::OrderAgent(const LiveStream& stream) {
  const pid_t pid = stream.pid();
  const auto find_options = [this, pid, id = stream.id()]() -> std::optional<std::string> {
    const std::shared_ptr<LiveStream> live = registry_.FindByPid(pid);
    const std::optional<RuleBook::Choice> choice = book_.Choose(pid);
    if (!live || live->id() != id || live->is_detached() || live->level() == wire::Level::kFull ||
        !choice || !WantsAgent(pid, live->settings(), choice->agents)) {
      return std::nullopt;
    }
    return settings::FormatChange({}, live->settings());
  };
  const auto on_failure = [this, pid, name = stream.name()](const std::string& cause) {
    const std::shared_ptr<LiveStream> live = registry_.FindByPid(pid);
    if (!live) return;
    const std::string problem = "it is only sampled: " + cause;
    live->Notify("a rule asks for the agent, but " + problem);
    book_.NoteProblem(pid, name, problem);
  };
  const auto is_roots = [this, pid] {
    const std::shared_ptr<LiveStream> live = registry_.FindByPid(pid);
    const std::optional<RuleBook::Choice> choice = book_.Choose(pid);
    return live && choice && !IsGuest(live->owner()) && !IsGuest(choice->owner);
  };
  const std::optional<RuleBook::Choice> choice = book_.Choose(pid);
  if (!choice || choice->agents == control::Rule::NEVER ||
      (choice->agents == control::Rule::WHERE_NEEDED && !wire::NeedsAgentInJvm(choice->settings))) {
    return;
  }
  loop_.After(kAgeForAgent, [=, this] { helpers_.Add({pid, find_options, on_failure, is_roots}); });
}

}  // namespace tailfin::daemon
