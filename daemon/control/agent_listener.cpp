#include "daemon/control/agent_listener.hpp"

#include "common/base/error.hpp"
#include "daemon/features/containers/agent_backlog.hpp"
#include "format/wire/link.hpp"

namespace tailfin::daemon {
namespace {

// False if the agent has neither spoken nor hung up.
bool ReadGreeting(AgentListener::Greeting& greeting) {
  const wire::Message message = wire::ReceiveMessage(greeting.socket.get());
  greeting.enclosure = Descriptor(message.descriptor);
  greeting.message = message.text;  // A copy is no larger than its text.
  return !message.text.empty() || message.hung_up;
}

}  // namespace

AgentListener::AgentListener(EventLoop& loop, UserQuotas& quotas, Descriptor listener,
                             Handlers handlers)
    : loop_(loop), quotas_(quotas), handlers_(std::move(handlers)), listener_(std::move(listener)) {
  Watch();
}

void AgentListener::Watch() {
  if (!watch_) watch_ = loop_.Watch(listener_.get(), [this] { CatchUp(); });
}

void AgentListener::ListenOn(Descriptor listener) {
  CatchUp();
  watch_.reset();
  listener_ = std::move(listener);
  Watch();
}

void AgentListener::CatchUp() {
  EmptyBacklogs();
  for (Greeting& greeting : std::exchange(heard_, {})) handlers_.on_greeting(std::move(greeting));
}

// It takes no more than a backlog's worth, so that a flood cannot hold the thread.
void AgentListener::EmptyBacklogs() {
  const model::Nanos now = model::Now();
  std::vector<Descriptor> sockets;
  while (std::cmp_less_equal(sockets.size(), kAgentBacklog)) {
    Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket && (errno == EMFILE || errno == ENFILE) && watch_) {
      watch_.reset();
      loop_.After(model::kSecond, [this] { Watch(); });
    }
    if (!socket) break;
    sockets.push_back(std::move(socket));
  }
  std::ranges::move(container_sockets_.Accept(), std::back_inserter(sockets));
  if (std::cmp_greater_equal(sockets.size(), kAgentBacklog)) handlers_.on_overflow(emptied_at_);
  emptied_at_ = now;
  for (Descriptor& socket : sockets) Add(std::move(socket));
  ReadFromSilentCallers(std::nullopt);
}

void AgentListener::Add(Descriptor socket) {
  const Peer peer = Peer::Of(socket.get());
  // Two programs of one process speak in order, and the first may have connected a moment ago.
  ReadFromSilentCallers(peer.pid);
  Greeting greeting{std::move(socket), peer};
  try {
    if (quotas_.Debt(peer.owner) > 0) throw Error(kTooManyStarts);
    greeting.ticket = quotas_.AdmitConnection(peer.owner, UserQuotas::Channel::kAgents);
    if (ReadGreeting(greeting)) return heard_.push_back(std::move(greeting));
    auto watch = loop_.Watch(greeting.socket.get(), [this] { CatchUp(); });
    silent_.push_back({std::move(greeting), std::move(watch)});
  } catch (const Error& error) {
    quotas_.NoteRefusal(peer, kNotRecorded, error.what());
  }
}

void AgentListener::ReadFromSilentCallers(std::optional<pid_t> pid) {
  silent_.remove_if([&](SilentCaller& caller) {
    if ((pid && caller.greeting.peer.pid != pid) || !ReadGreeting(caller.greeting)) return false;
    caller.watch.reset();
    heard_.push_back(std::move(caller.greeting));
    return true;
  });
}

}  // namespace tailfin::daemon
