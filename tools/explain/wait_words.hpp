// Sentences about waits, which several rules share.
#pragma once

#include <array>

#include "tools/explain/program.hpp"

namespace tailfin::explain {

// It follows "waited".
inline std::string DescribeWait(const analysis::Wait& wait) {
  constexpr std::array<const char*, model::kWaitReasonNames.size()> kWords{
      "",
      " for a lock",
      " for another thread",
      " on a socket",
      " for a connection",
      " for input",
      " for the disk",
      " for a file",
      " on a pipe",
      " for the terminal",
      " asleep",
      " for a child process",
      " for a signal",
      " for memory",
      " for the JVM",
      " while stopped by a signal or a debugger"};
  return wait.lock.empty() ? kWords.at(static_cast<size_t>(wait.reason))
                           : " for the lock " + Name(wait.lock);
}

// Says what the holders of the lock did while these rows waited for it. The cause is there.
void TellOfHolder(const Program& program, const Rows& waiters, Finding& finding);

}  // namespace tailfin::explain
