// The processes that a command is about: some ids, or a selector.
#pragma once

#include "common/base/command_line/command_line.hpp"
#include "common/process/selector.hpp"
#include "tools/cli/daemon_client.hpp"

namespace tailfin::cli {

inline bool IsLive(const control::Stream& stream) {
  return stream.state() == control::Stream::RUNNING || stream.state() == control::Stream::STOPPED;
}
bool IsNumber(const std::string& word);

// What it has matched, in a line.
std::string DescribeRule(const control::Rule& rule);

class Targets {
 public:
  // The positional argument PID..., and the selectors.
  void Declare(Options& options);
  // For a verb that has other words in the place of the ids, or a --service of its own.
  void DeclareSelectors(Options& options, bool with_service = true);
  void AddPids(const std::vector<std::string>& words);
  void SetService(const std::string& pattern) { service_ = pattern; }
  // Call it once the options have been parsed.
  void Check(bool may_be_empty = false);

  bool empty() const { return pids_.empty() && !has_selector(); }
  bool has_selector() const { return !selector_.empty() || !service_.empty(); }
  // A service is what has been recorded under that label, so it chooses no new process.
  bool is_standing() const { return !selector_.empty() && service_.empty(); }
  const Selector& selector() const { return selector_; }
  // 0 unless the command names one process by its id.
  pid_t only_pid() const { return pids_.size() == 1 ? pids_[0] : 0; }
  // As it is typed.
  std::string Format() const;

  DaemonClient Connect() const;
  // Their recordings among those of a reply to List, oldest first. It may throw that there is none.
  std::vector<control::Stream> Choose(const control::Reply& list, bool must_exist = true) const;
  // The ids that were given, or else those of the processes that are being recorded.
  std::vector<pid_t> ListRecorded(DaemonClient& daemon, bool with_detached = false,
                                  bool must_exist = true) const;
  // The ids that were given, or else those of the processes that run now, recorded or not.
  std::vector<pid_t> ListRunning(bool must_exist = true) const;
  // As DaemonClient::Flush. For one id, a reply without streams is the caller's to explain.
  control::Reply Flush(DaemonClient& daemon, bool dumps_threads, bool must_exist = true) const;

  // Adds the settings to the rule that `attach` has made with this selector, so that later
  // processes get them too. False if there is none.
  bool ChangeRule(DaemonClient& daemon, const std::string& settings) const;

  // Goes on after a process for which `act` throws, tells of it, and gives the exit status. One
  // that a selector has chosen may end meanwhile.
  int ForEach(const std::vector<pid_t>& pids, const std::function<void(pid_t)>& act) const;

 private:
  std::vector<std::string> words_;
  std::vector<pid_t> pids_;
  Selector selector_;
  std::string service_;
};

}  // namespace tailfin::cli
