// Asks a JVM's agent for the Java frames of waiting threads, where the daemon may not read them.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <span>

#include "common/process/hotspot/java_stack.hpp"
#include "daemon/ingest/contributor.hpp"

namespace tailfin::daemon {

class AgentWalks {
 public:
  struct Walked {
    uint64_t java_id = 0;
    std::string java_name = {};
    bool enters_monitor = false;
    hotspot::JavaStack stack = {};
  };

  explicit AgentWalks(SendToAgent send) : send_(std::move(send)) {}

  // For the observer's job. It waits a moment for the answer, and gives what has come by then, by
  // the ids that the threads have in their own pid namespace.
  std::map<pid_t, Walked> Ask(std::span<const pid_t> inner_ids);
  // For the control thread. Nothing in the bytes is trusted.
  void Receive(std::string_view bytes);

 private:
  std::map<pid_t, Walked> Parse(std::string_view items);

  const SendToAgent send_;
  // The job's own. Equal methods are one object, so that stacks can be compared.
  std::map<hotspot::JavaMethod, std::shared_ptr<const hotspot::JavaMethod>> methods_;

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable answered_;
  uint64_t request_ = 0;
  bool is_awaited_ = false;
  std::string items_;
};

}  // namespace tailfin::daemon
