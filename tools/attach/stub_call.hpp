// What borrowing a thread, as native_call.hpp describes it, needs on every processor.
#pragma once

#include <functional>

#include "tools/attach/native_call.hpp"

namespace tailfin::attach {

std::string_view StubCode();

bool IsWaitOrWrite(long system_call);
// See StopPoint::in_harmless_call.
bool IsHarmless(long system_call, uint64_t second_argument);

// One run of the stub. It gathers what goes on the thread's stack, below `sp`, for one write.
class StubCall {
 public:
  // The registers in which the stub has stopped.
  struct End {
    uint64_t pc;
    int result;        // Of the agent's function.
    uint64_t message;  // From dlerror, or 1 if new memory is locked.
  };

  StubCall(TracedThread& thread, const LoadRequest& request, uint64_t sp);

  uint64_t mask() const { return mask_; }
  // The address of the words that the stub reads.
  uint64_t arguments() const { return arguments_; }
  uint64_t Push(const void* data, size_t size);
  uint64_t Push(const std::string& text) { return Push(text.c_str(), text.size() + 1); }

  // `enter` gives the thread the stub's registers, and `leave` its own again. The result is
  // CallAgent's.
  std::string Run(Deadline deadline, const std::function<void()>& enter,
                  const std::function<End()>& leave);

 private:
  uint64_t bottom() const { return top_ - bytes_.size(); }
  std::string Outcome(const End& end, int signal) const;

  TracedThread& thread_;
  const LoadRequest& request_;
  uint64_t top_;
  std::string bytes_;
  uint64_t mask_ = 0;
  uint64_t arguments_ = 0;
};

}  // namespace tailfin::attach
