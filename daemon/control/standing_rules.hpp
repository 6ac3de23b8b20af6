// Keeps the processes that the rules have chosen recorded: those of `[[record]]` in the daemon's
// settings, and those of `tailfin attach` with a selector. On the control thread.
//
//   ProcessScan ──► RuleBook::Match ──► Settle ──► Registry::RecordForRule ──► AttachHelpers
//
// The scan finds the first process of a tree. The hub then reports its descendants from their
// birth, and the Registry asks the book about each.
#pragma once

#include "daemon/control/attach_helpers.hpp"
#include "daemon/control/process_scan.hpp"
#include "daemon/control/registry.hpp"

namespace tailfin::daemon {

class StandingRules {
 public:
  struct Options {
    std::string home;
    std::string saved_path;  // Keeps the rules of commands for the next daemon; empty for none.
    bool is_host_wide;
  };

  // Fills the book. Call it before the Registry resumes any stream.
  static void Load(RuleBook& book, const std::string& saved_path,
                   const std::vector<control::Rule>& of_file);

  StandingRules(EventLoop& loop, Registry& registry, RuleBook& book, Options options);

  void SetRulesOfFile(const std::vector<control::Rule>& rules);
  // These three answer the requests of their names, and give the rules with that selector.
  std::vector<control::Rule> Add(const Peer& peer, const control::Rule& rule);
  std::vector<control::Rule> Change(uid_t caller, const control::Rule& change);
  std::vector<control::Rule> Remove(const Peer& peer, const control::Rule& rule);
  // With what they have matched. An empty selector stands for all.
  std::vector<control::Rule> Describe(uid_t caller, const std::string& selector = "");

  // No rule takes the process up again, unless it is a new one, or root's and the caller is not.
  void NoteDetach(pid_t pid, uid_t caller);
  // For the program that the process runs next.
  void NoteSettings(pid_t pid, const std::string& options);
  bool IsByRule(pid_t pid);

 private:
  using RuleId = RuleBook::RuleId;

  void ScanSoon();
  void Scan();
  void ScanAll();
  void DropEndedRules();
  void Erase(RuleId id);
  void ReturnToRoot(pid_t pid);
  void SettleSoon(pid_t pid);
  // Brings the recording of one process in line with its rules.
  void Settle(pid_t pid);
  void Begin(pid_t pid, RuleBook::Member& member, const RuleBook::Choice& choice);
  void Update(LiveStream& stream, RuleBook::Member& member, const RuleBook::Choice& choice);
  void OrderAgent(const LiveStream& stream);
  void Save() const;

  EventLoop& loop_;
  Registry& registry_;
  RuleBook& book_;
  const std::string saved_path_;
  ProcessScan scan_;
  AttachHelpers helpers_;
  bool will_scan_ = false;
  // While a command's rule takes up the processes that are there. The command loads their agents
  // itself, so that its user hears what comes of it.
  bool is_command_waiting_ = false;
  // While a rule is new. Any later process has begun under it, and all its CPU time counts.
  bool is_first_scan_ = false;
};

}  // namespace tailfin::daemon
