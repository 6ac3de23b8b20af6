#include "daemon/control/agent_listener.hpp"

#include "common/base/error.hpp"
#include "daemon/features/containers/agent_backlog.hpp"
#include "format/wire/link.hpp"

namespace tailfin::daemon {
namespace {

// Each holds two descriptors. Beyond this many, callers wait in the backlog.
constexpr size_t kMostHeard = 2048;
constexpr size_t kCallsBetweenLooks = 8;

// False if the agent has neither spoken nor hung up.
bool Hear(AgentListener::Call& call) {
  const wire::Message message = wire::ReceiveMessage(call.socket.get());
  call.enclosure = Descriptor(message.descriptor);
  call.message = message.text;  // A copy is no larger than its text.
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

// Those that arrive meanwhile get a later turn, so that a flood cannot hold the thread.
void AgentListener::CatchUp() {
  EmptyBacklogs();
  for (size_t left = heard_.size(); left-- > 0 && !heard_.empty();) {
    Call call = std::move(heard_.front());
    heard_.pop_front();
    Handle(std::move(call));
    if (left % kCallsBetweenLooks == kCallsBetweenLooks - 1) EmptyBacklogs();
  }
  if (heard_.empty() || std::exchange(will_catch_up_, true)) return;
  loop_.Post([this] {
    will_catch_up_ = false;
    CatchUp();
  });
}

void AgentListener::EmptyBacklogs() {
  if (heard_.size() >= kMostHeard) return;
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
  HearSilentCallers(std::nullopt);
}

void AgentListener::Add(Descriptor socket) {
  const Peer peer = Peer::Of(socket.get());
  // Two programs of one process speak in order, and the first may have connected a moment ago.
  HearSilentCallers(peer.pid);
  Call call{std::move(socket), peer};
  if (Hear(call)) return heard_.push_back(std::move(call));
  try {
    UserQuotas::Ticket ticket = quotas_.AdmitConnection(peer.owner, UserQuotas::Channel::kAgents);
    auto watch = loop_.Watch(call.socket.get(), [this] { CatchUp(); });
    silent_.push_back({std::move(call), std::move(ticket), std::move(watch)});
  } catch (const Error& error) {
    quotas_.NoteRefusal(peer, kNotRecorded, error.what());
  }
}

void AgentListener::HearSilentCallers(std::optional<pid_t> pid) {
  silent_.remove_if([&](SilentCaller& caller) {
    if ((pid && caller.call.peer.pid != pid) || !Hear(caller.call)) return false;
    caller.watch.reset();
    heard_.push_back(std::move(caller.call));
    return true;
  });
}

void AgentListener::Handle(Call call) {
  const Peer peer = call.peer;
  try {
    if (quotas_.Debt(peer.owner) > 0) throw Error("its user starts too many a second");
    const UserQuotas::Meter meter = quotas_.Charge(peer.owner);
    handlers_.on_call(std::move(call));
  } catch (const std::exception& error) {
    quotas_.NoteRefusal(peer, kNotRecorded, error.what());
  }
}

}  // namespace tailfin::daemon
