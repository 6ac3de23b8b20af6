#include "tools/cli/signals.hpp"

#include "format/wire/clock.hpp"

namespace tailfin::cli {

HeldSignals::HeldSignals() {
  sigemptyset(&held_);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGCHLD}) {
    sigaddset(&held_, signal);
  }
  sigprocmask(SIG_BLOCK, &held_, &before_);
  // An inherited SIG_IGN would discard a child's status.
  const struct sigaction by_default {};
  sigaction(SIGCHLD, &by_default, &child_action_);
}

std::optional<siginfo_t> HeldSignals::Take(model::Nanos timeout) const {
  siginfo_t info;
  const timespec limit = wire::ToTimespec(std::max<model::Nanos>(timeout, 0));
  return sigtimedwait(&held_, &info, &limit) > 0 ? std::optional(info) : std::nullopt;
}

void HeldSignals::Restore() const {
  sigaction(SIGCHLD, &child_action_, nullptr);
  sigprocmask(SIG_SETMASK, &before_, nullptr);
}

}  // namespace tailfin::cli
