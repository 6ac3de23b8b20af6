// Finds the CPU time that an agent without its thread has not sampled.
//
// Such an agent learns of new threads only from its hooks. A thread that starts past them, as
// through a pointer that was looked up before an attach, has no timer.
#pragma once

#include <algorithm>
#include <optional>

#include "format/model/time.hpp"

namespace tailfin::daemon {

class TimerAudit {
 public:
  explicit TimerAudit(model::Nanos interval) : interval_(interval) {}

  // Takes the kernel's count and the agent's, which only grow. Gives the time that has gone missing
  // since it last gave any, once that is more than chance explains. The first call gives none.
  model::Nanos FindMissing(model::Nanos used, model::Nanos sampled, bool has_exited = false) {
    if (!last_) last_ = {used, sampled};
    const model::Nanos passed = used - last_->used;
    const model::Nanos missing =
        passed -
        std::clamp<model::Nanos>(sampled - last_->sampled, 0, std::max<model::Nanos>(passed, 0));
    // Each running thread is up to a tick and an interval ahead of its samples. On a busy machine
    // it can be far more, which its next sample makes up for, unless the process exits first.
    const model::Nanos least =
        (has_exited ? 3 : 10) * std::max(interval_, 10 * model::kMillisecond);
    const bool is_missing = missing >= std::max(least, passed / 5);
    if (is_missing || passed >= 10 * least) last_ = {used, sampled};
    return is_missing ? missing : 0;
  }

 private:
  struct Counts {
    model::Nanos used;
    model::Nanos sampled;
  };

  model::Nanos interval_;
  std::optional<Counts> last_;
};

}  // namespace tailfin::daemon
