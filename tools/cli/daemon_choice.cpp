#include "tools/cli/daemon_choice.hpp"

#include "common/base/error.hpp"
#include "format/wire/link.hpp"

namespace tailfin::cli {
namespace {

struct Holding {
  bool is_live = false;
  int64_t began = 0;

  auto operator<=>(const Holding&) const = default;
};

Holding HoldingOf(DaemonClient& daemon, pid_t pid) {
  Holding best;
  const control::Reply list = daemon.List(pid);
  for (const control::Stream& stream : list.streams()) {
    if (stream.pid() != static_cast<uint32_t>(pid)) continue;
    const bool is_live =
        stream.state() == control::Stream::RUNNING || stream.state() == control::Stream::STOPPED;
    best = std::max(best, {is_live, stream.began()});
  }
  return best;
}

DaemonClient Choose(pid_t pid, bool must_be_live) {
  DaemonClient usual = DaemonClient::ConnectOrStart();
  if (pid == 0 || wire::IsHomeChosen() || usual.home() == wire::kSystemHome) return usual;
  try {
    std::optional<DaemonClient> host_wide = DaemonClient::ConnectTo(wire::kSystemHome);
    if (!host_wide) return usual;
    const Holding own = HoldingOf(usual, pid);
    if (own.is_live) return usual;
    const Holding other = HoldingOf(*host_wide, pid);
    if (other > own && (other.is_live || !must_be_live)) return std::move(*host_wide);
  } catch (const Error&) {
    return usual;  // A host-wide daemon that turns us away must not cost the user their own.
  }
  return usual;
}

}  // namespace

DaemonClient ConnectToHolderOf(pid_t pid) { return Choose(pid, false); }

DaemonClient ConnectToRecorderOf(pid_t pid) { return Choose(pid, true); }

bool IsRecordedWithinReach(pid_t pid) {
  if (!DaemonClient::Connect()) return false;
  DaemonClient daemon = ConnectToRecorderOf(pid);
  return HoldingOf(daemon, pid).is_live;
}

}  // namespace tailfin::cli
