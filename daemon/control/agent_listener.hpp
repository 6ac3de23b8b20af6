// Takes the first message of every agent that connects. On the control thread.
//
// An agent never waits: if the socket's backlog is full, it goes on without the daemon. Giving a
// process its stream takes far longer than hearing it, so that is left to the AdmissionQueue.
#pragma once

#include <list>
#include <vector>

#include "daemon/control/user_quotas.hpp"
#include "daemon/features/containers/container_sockets.hpp"

namespace tailfin::daemon {

class AgentListener {
 public:
  struct Greeting {
    Descriptor socket;
    Peer peer;
    std::string message = {};
    Descriptor enclosure = {};
    UserQuotas::Ticket ticket = {};  // So that one guest cannot fill the queue.
  };
  struct Handlers {
    // In order of arrival.
    std::function<void(Greeting greeting)> on_greeting;
    // The backlog may have been full, so agents that began after `since` may have been turned away.
    std::function<void(model::Nanos since)> on_overflow;
  };

  AgentListener(EventLoop& loop, UserQuotas& quotas, Descriptor listener, Handlers handlers);

  // Passes on the greeting of every agent that has spoken by now.
  void CatchUp();
  // Takes the place of a listener whose name has been deleted.
  void ListenOn(Descriptor listener);
  ContainerSockets& container_sockets() { return container_sockets_; }

 private:
  // One that has connected, and has yet to speak.
  struct SilentCaller {
    Greeting greeting;
    std::shared_ptr<void> watch;
  };

  void Watch();
  void EmptyBacklogs();
  void Add(Descriptor socket);
  // With a pid, only the callers of that process.
  void ReadFromSilentCallers(std::optional<pid_t> pid);

  EventLoop& loop_;
  UserQuotas& quotas_;
  const Handlers handlers_;
  Descriptor listener_;
  std::shared_ptr<void> watch_;
  std::list<SilentCaller> silent_;  // In order of arrival, as are the next.
  std::vector<Greeting> heard_;
  model::Nanos emptied_at_ = model::Now();
  ContainerSockets container_sockets_{loop_, [this] { CatchUp(); }};
};

}  // namespace tailfin::daemon
