// Compares the address space of a recorded process with that of a plain one.
#pragma once

#include <gmock/gmock.h>

#include <memory>

#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {

inline constexpr int64_t kKiB = 1 << 10;
inline constexpr int64_t kMiB = 1 << 20;
inline constexpr int64_t kDefaultBuffer = 16 * kMiB;

// VmSize, in bytes.
int64_t AddressSpaceOf(pid_t pid);

struct SharedUse {
  int64_t mapped = 0;  // Bytes of streams' memory that the process has mapped,
  int64_t absent = 0;  // and those of the writable ones that have no page yet.
};
SharedUse SharedUseOf(pid_t pid);

class Footprint : public ::testing::Test, public Sandbox {
 protected:
  // Each returns once the program has answered.
  std::unique_ptr<Child> StartPlain() const;
  std::unique_ptr<Child> StartLinked(const std::string& settings, const Words& prefix = {});

  // Starts the daemon unless it runs.
  pid_t Daemon();
  Recording Dump(const std::string& pid);

 private:
  std::unique_ptr<Child> daemon_;
};

}  // namespace tailfin::testing
