#include "daemon/control/user_quotas.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/base/error.hpp"
#include "common/process/process_owner.hpp"
#include "daemon/runtime/log.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

// Each nanosecond of the control thread costs a guest four, and their credit is two seconds. So a
// guest may have a quarter of that thread, after a burst of half a second.
constexpr int kPriceOfTime = 4;
constexpr model::Nanos kCredit = 2 * model::kSecond;

model::Nanos ThreadTime() { return wire::ReadNanos(CLOCK_THREAD_CPUTIME_ID); }

}  // namespace

Peer Peer::Of(int socket) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) return {};
  Peer peer{credentials.pid, credentials.uid, credentials.uid};
  // Since it connected, the process may have changed its user, or given its pid to another.
  struct stat process {};
  if (IsGuest(peer.user) && stat(fmt::format("/proc/{}", peer.pid).c_str(), &process) == 0 &&
      process.st_uid == peer.user) {
    peer.owner = NamespaceOwner(peer.pid).value_or(peer.user);
  }
  return peer;
}

UserQuotas::Meter::Meter(UserQuotas& quotas, uid_t owner)
    : quotas_(quotas), owner_(owner), start_(ThreadTime()) {}

UserQuotas::Meter::~Meter() { quotas_.Charge(owner_, ThreadTime() - start_); }

void UserQuotas::Charge(uid_t owner, model::Nanos cpu_time) {
  model::Nanos& paid_until = users_[owner].paid_until;
  paid_until = std::max(paid_until, wire::SteadyNow()) + kPriceOfTime * cpu_time;
}

UserQuotas::Ticket UserQuotas::AdmitConnection(uid_t owner, Channel channel) {
  Ticket& ticket = users_[owner].tickets[channel];
  if (!ticket) ticket = std::make_shared<char>();
  const size_t most = channel == Channel::kClients ? kMaxClientsOfGuest : kMaxSilentAgentsOfGuest;
  if (IsGuest(owner) && std::cmp_greater(ticket.use_count(), most)) {
    throw Error(fmt::format("user {} has {} connections to the daemon already; end some of them",
                            owner, most));
  }
  return ticket;
}

model::Nanos UserQuotas::Debt(uid_t owner) {
  if (!IsGuest(owner)) return 0;
  return std::max<model::Nanos>(users_[owner].paid_until - kCredit - wire::SteadyNow(), 0);
}

void UserQuotas::NoteRefusal(const Peer& peer, const std::string& message,
                             const std::string& cause) {
  ++repository_.AccountOf(peer.owner).refused;
  model::Nanos& quiet_until = users_[peer.owner].quiet_until;
  if (wire::SteadyNow() < quiet_until) return;
  quiet_until = wire::SteadyNow() + model::kSecond;
  LogWarning(message, {{"pid", peer.pid}, {"user", peer.owner}, {"cause", cause}});
}

}  // namespace tailfin::daemon
