#pragma once

namespace tailfin::agent {

// While this lock is held, a fork of the host waits, for a second at most. Hold it to walk the
// loader's list of modules, whose own lock glibc does not release in a child, and to make a change
// that a child must not see half of.
class ForkLock {
 public:
  ForkLock();
  ForkLock(const ForkLock&) = delete;
  ForkLock& operator=(const ForkLock&) = delete;
  ~ForkLock();

  static void ResetInChild();
};

}  // namespace tailfin::agent
