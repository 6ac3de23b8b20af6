// Runs `tailfin attach` for the rules that need an agent. The daemon never enters a process itself,
// and the host-wide one runs each helper as the user of its target. On the control thread.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "daemon/runtime/event_loop.hpp"

namespace tailfin::daemon {

// `tailfind --become USER GROUP PROGRAM ARGUMENT...` gives up root, and runs the program.
inline constexpr std::string_view kBecomeFlag = "--become";
int BecomeUser(char** arguments);

class AttachHelpers {
 public:
  struct Order {
    pid_t pid;
    // Asked when its turn has come. Gives the settings, or nothing if no agent is needed any more.
    std::function<std::optional<std::string>()> find_options;
    std::function<void(const std::string& cause)> on_failure;
    // Asked at the same time: whether the rule, and so the settings, are root's alone.
    std::function<bool()> is_roots;
  };

  AttachHelpers(EventLoop& loop, std::string home, bool is_host_wide)
      : loop_(loop), home_(std::move(home)), is_host_wide_(is_host_wide) {}

  void Add(Order order);

 private:
  struct Running {
    Order order;
    Descriptor pidfd, messages;
    std::shared_ptr<void> watch = {};
    bool is_overdue = false;
  };

  void StartNext();
  void Start(const Order& order, const std::string& options);
  void Finish(pid_t helper);

  EventLoop& loop_;
  const std::string home_;
  const bool is_host_wide_;
  std::deque<Order> waiting_;
  std::map<pid_t, Running> running_;  // By the helper's pid.
};

}  // namespace tailfin::daemon
