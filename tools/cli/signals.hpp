#pragma once

#include <csignal>
#include <optional>

#include "format/model/time.hpp"

namespace tailfin::cli {

// From now on the signals that ask a program to end, and SIGCHLD, wait to be taken.
class HeldSignals {
 public:
  HeldSignals();

  // Nothing if none comes in time.
  std::optional<siginfo_t> Take(model::Nanos timeout) const;
  // In a child, before exec.
  void Restore() const;

 private:
  sigset_t held_;
  sigset_t before_;
  struct sigaction child_action_;
};

}  // namespace tailfin::cli
