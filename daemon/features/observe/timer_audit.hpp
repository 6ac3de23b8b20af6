// Notices that an agent without its thread does not know all of the process's threads.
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

  // Takes the kernel's count and the agent's, which only grow. True if more time has lately gone
  // missing than chance explains. The first call only takes a starting point.
  bool FindsMissingTime(model::Nanos used, model::Nanos known) {
    if (!last_) last_ = {used, known};
    const model::Nanos passed = used - last_->used;
    const model::Nanos missing =
        passed -
        std::clamp<model::Nanos>(known - last_->known, 0, std::max<model::Nanos>(passed, 0));
    // Each running thread is up to a tick and an interval ahead of its samples. On a busy machine
    // it can be far more, which its next sample makes up for.
    const model::Nanos least = 10 * std::max(interval_, 10 * model::kMillisecond);
    const bool is_missing = missing >= std::max(least, passed / 5);
    if (is_missing || passed >= 10 * least) last_ = {used, known};
    return is_missing;
  }

 private:
  struct Counts {
    model::Nanos used;
    model::Nanos known;
  };

  model::Nanos interval_;
  std::optional<Counts> last_;
};

}  // namespace tailfin::daemon
