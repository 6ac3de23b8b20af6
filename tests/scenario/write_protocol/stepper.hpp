#pragma once

#include <sys/types.h>

#include <cstdint>

namespace tailfin::testing {

// Holds a thread of a child still, and has it run one instruction at a time. It runs freely again
// at the end of the scope.
class Stepper {
 public:
  // Waits until the thread is blocked in `read`, and stops it there.
  explicit Stepper(pid_t thread);
  Stepper(const Stepper&) = delete;
  Stepper& operator=(const Stepper&) = delete;
  ~Stepper();

  void Step();
  // The address of the instruction that it will run next.
  uint64_t NextInstruction() const;
  // Whether it has come back from a call of `write`.
  bool HasWritten() const;

 private:
  int AwaitStop() const;

  const pid_t thread_;
};

}  // namespace tailfin::testing
