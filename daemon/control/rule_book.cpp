#include "daemon/control/rule_book.hpp"

#include <fmt/core.h>

#include "common/base/text.hpp"
#include "common/process/guests.hpp"
#include "common/process/process_owner.hpp"

namespace tailfin::daemon {
namespace {

constexpr RuleBook::RuleId kFirstRuleOfCommands = uint64_t{1} << 48;
constexpr int kMostProblemsOfRule = 8;

}  // namespace

RuleBook::RuleId RuleBook::Add(const control::Rule& message) {
  const RuleId id = ++last_id_ + (message.is_from_file() ? 0 : kFirstRuleOfCommands);
  rules_.emplace(id, Rule{message, Selector::Parse(message.selector())});
  return id;
}

std::vector<pid_t> RuleBook::Remove(RuleId id) {
  rules_.erase(id);
  std::vector<pid_t> pids;
  for (auto& [pid, member] : members_) {
    if (std::erase(member.rules, id) != 0) pids.push_back(pid);
  }
  return pids;
}

bool RuleBook::IsSearching() const {
  return std::ranges::any_of(rules_,
                             [](const auto& entry) { return !entry.second.message.is_plain(); });
}

RuleBook::Member* RuleBook::Find(pid_t pid) {
  const auto found = members_.find(pid);
  return found != members_.end() ? &found->second : nullptr;
}

// A rule that is new to a process takes it up again after a detach.
bool RuleBook::SetRules(pid_t pid, const std::vector<RuleId>& rules) {
  if (rules.empty() && !members_.contains(pid)) return false;
  Member& member = members_[pid];
  for (const RuleId id : rules) {
    if (std::ranges::count(member.rules, id) != 0) continue;
    control::Rule& message = rules_.at(id).message;
    message.set_matched(message.matched() + 1);
    member.is_declined = false;
  }
  return std::exchange(member.rules, rules) != rules;
}

void RuleBook::NoteFork(pid_t parent, pid_t child) {
  members_.erase(child);
  const Member* const known = Find(parent);
  if (known == nullptr) return;
  std::vector<RuleId> rules = known->rules;
  std::erase_if(rules, [&](RuleId id) { return rules_.at(id).message.is_plain(); });
  SetRules(child, rules);
}

bool RuleBook::Match(const ProcessTraits& process) {
  if (const Member* const earlier = Find(process.pid);
      earlier != nullptr && earlier->start_time != 0 && earlier->start_time != process.start_time) {
    members_.erase(process.pid);
  }
  const Member* const own = Find(process.pid);
  const Member* const parent = Find(process.parent);
  const auto has = [](const Member* member, RuleId id) {
    return member != nullptr && std::ranges::count(member->rules, id) != 0;
  };
  std::vector<RuleId> rules;
  for (const auto& [id, rule] : rules_) {
    const auto& [message, selector] = rule;
    const bool is_heir = has(own, id) || (has(parent, id) && !message.is_plain());
    const bool fits =
        is_heir ? selector.Keeps(process)
                : selector.Fits(process) &&
                      (selector.root() == 0 || message.root_start() == process.start_time);
    if (fits && (message.owner() == 0 || MayInspect(message.owner(), process.pid)))
      rules.push_back(id);
  }
  const bool has_changed = SetRules(process.pid, rules);
  if (Member* const member = Find(process.pid)) member->start_time = process.start_time;
  return has_changed;
}

void RuleBook::MatchName(pid_t pid, const std::string& name) {
  const Member* const own = Find(pid);
  std::vector<RuleId> rules;
  for (const auto& [id, rule] : rules_) {
    const bool fits = !IsGuest(rule.message.owner()) && rule.selector.root() == 0 &&
                      rule.selector.Fits({.pid = pid, .name = name, .program = name});
    if (fits || (own != nullptr && std::ranges::count(own->rules, id) != 0)) rules.push_back(id);
  }
  SetRules(pid, rules);
}

void RuleBook::Restore(pid_t pid, uint64_t start_time, const std::vector<std::string>& selectors) {
  std::vector<RuleId> rules;
  for (const auto& [id, rule] : rules_) {
    if (!rule.message.is_plain() && std::ranges::count(selectors, rule.message.selector()) != 0)
      rules.push_back(id);
  }
  SetRules(pid, rules);
  members_[pid].start_time = start_time;
}

bool RuleBook::HasEveryRule(pid_t pid) const {
  const auto member = members_.find(pid);
  return member != members_.end() && std::ranges::all_of(rules_, [&](const auto& entry) {
           return entry.second.message.is_plain() ||
                  std::ranges::count(member->second.rules, entry.first) != 0;
         });
}

// A user who has asked for a process of their own gets its recording. Root sees that too.
std::optional<RuleBook::Choice> RuleBook::Choose(pid_t pid) const {
  const auto member = members_.find(pid);
  if (member == members_.end() || member->second.rules.empty()) return std::nullopt;
  Choice choice{{}, geteuid(), control::Rule::WHERE_NEEDED, false};
  for (const RuleId id : member->second.rules) {
    const control::Rule& rule = rules_.at(id).message;
    settings::ApplyOptions(rule.options(), choice.settings);
    if (IsGuest(rule.owner())) choice.owner = rule.owner();
    if (rule.agents() != control::Rule::WHERE_NEEDED) choice.agents = rule.agents();
    choice.follows_children |= !rule.is_plain();
  }
  return choice;
}

std::vector<std::string> RuleBook::SelectorsOf(pid_t pid) const {
  std::vector<std::string> selectors;
  const auto member = members_.find(pid);
  if (member == members_.end()) return selectors;
  for (const RuleId id : member->second.rules) {
    const control::Rule& rule = rules_.at(id).message;
    if (!rule.is_plain() && std::ranges::count(selectors, rule.selector()) == 0)
      selectors.push_back(rule.selector());
  }
  return selectors;
}

void RuleBook::NoteProblem(pid_t pid, const std::string& name, const std::string& cause) {
  const Member* const member = Find(pid);
  if (member == nullptr) return;
  for (const RuleId id : member->rules) {
    control::Rule& rule = rules_.at(id).message;
    rule.set_failures(rule.failures() + 1);
    if (rule.problems_size() == kMostProblemsOfRule) rule.mutable_problems()->DeleteSubrange(0, 1);
    rule.add_problems(Printable(fmt::format("{} ({}): {}", pid, name, cause)));
  }
}

}  // namespace tailfin::daemon
