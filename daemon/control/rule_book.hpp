// The standing rules, and which processes each has chosen. It records nothing itself. On the
// control thread.
#pragma once

#include <map>
#include <unordered_map>

#include "common/process/selector.hpp"
#include "common/settings/settings.hpp"
#include "format/model/time.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {

class RuleBook {
 public:
  // Later rules have higher ones. Those of the settings file come before those of commands.
  using RuleId = uint64_t;
  struct Rule {
    control::Rule message;
    Selector selector;
  };
  struct Member {
    uint64_t start_time = 0;         // 0 until /proc has been read.
    std::vector<RuleId> rules = {};  // In order.
    bool is_by_rule = false;         // Nobody else has asked for its recording.
    bool is_declined = false;        // It has been detached, or could not be recorded.
    // What its stream has of its rules so far.
    uint64_t stream = 0;
    std::string applied = {};
  };
  // What the rules of a process ask for together.
  struct Choice {
    settings::Settings settings;
    uid_t owner;
    control::Rule::Agents agents;
    bool follows_children;
  };

  RuleId Add(const control::Rule& message);
  // Gives its members.
  std::vector<pid_t> Remove(RuleId id);
  std::map<RuleId, Rule>& rules() { return rules_; }
  // Whether any rule may come to choose another process.
  bool IsSearching() const;

  // Null if no rule has chosen it, now or earlier.
  Member* Find(pid_t pid);
  std::unordered_map<pid_t, Member>& members() { return members_; }
  // A child begins with its parent's rules.
  void NoteFork(pid_t parent, pid_t child);
  // True if its rules have changed.
  bool Match(const ProcessTraits& process);
  // For a process that had gone before /proc was read, so only its name is known.
  void MatchName(pid_t pid, const std::string& name);
  // For a process that an earlier daemon had found to fit these selectors.
  void Restore(pid_t pid, uint64_t start_time, const std::vector<std::string>& selectors);
  bool HasEveryRule(pid_t pid) const;

  std::optional<Choice> Choose(pid_t pid) const;
  std::vector<std::string> SelectorsOf(pid_t pid) const;
  void NoteProblem(pid_t pid, const std::string& name, const std::string& cause);

 private:
  bool SetRules(pid_t pid, const std::vector<RuleId>& rules);

  std::map<RuleId, Rule> rules_;
  RuleId last_id_ = 0;
  std::unordered_map<pid_t, Member> members_;
};

}  // namespace tailfin::daemon
