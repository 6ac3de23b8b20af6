// Taking a stack, in a signal handler or at an event.
#pragma once

#include <ucontext.h>

#include <cstddef>
#include <span>
#include <string_view>

#include "agent/core/writer.hpp"

namespace tailfin::agent {

// Too large for a host's stack, so a few are shared and each is held for one walk.
class StackBuffer {
 public:
  // Adds the next frame towards the root. False once the stack is full, and so truncated.
  bool Push(const wire::Frame& frame) {
    if (size_ == wire::kMaxFrames) {
      truncated = true;
      return false;
    }
    frames_[size_++] = frame;
    return true;
  }
  // Keeps only the first `size` frames.
  void Shorten(size_t size) { size_ = size; }
  void Clear() {
    size_ = 0;
    truncated = false;
    mode = {};
  }
  std::span<wire::Frame> frames() { return {frames_, size_}; }

  bool truncated;         // The walk did not reach the thread's first frame.
  std::string_view mode;  // What a sampled thread was running, as "compiled"; "native" if empty.

 private:
  size_t size_;
  wire::Frame frames_[wire::kMaxFrames];
};

// Announces what the frames name, and pushes them. It neither locks nor allocates.
using SampleWalker = void (*)(Writer& writer, const ucontext_t& context, StackBuffer& stack);
// The same for an event's own stack, from the caller of the function whose frame address
// (__builtin_frame_address) is given.
using CallerWalker = void (*)(Writer& writer, const void* frame_address, StackBuffer& stack);

// Gives the walker that it replaces, which may be null, for the new one to call.
SampleWalker SetSampleWalker(SampleWalker walker);
// Whether the native walker has been replaced, which only a JVM does.
bool HasJavaWalker();
void SetCallerWalker(CallerWalker walker);

struct TakenStack {
  wire::TraceId id = 0;  // 0 if there is none.
  std::string_view mode = "native";
};

TakenStack TakeSampleStack(Writer& writer, const ucontext_t& context);
// The agent's own frames are left out, wherever they are.
wire::TraceId TakeCallerStack(Writer& writer, const void* frame_address);
// The same with a walker of the caller's own, which is passed `argument`.
wire::TraceId TakeStackWith(Writer& writer, CallerWalker walk, const void* argument);

// Gives back the buffers of a write that was abandoned in the middle of a walk.
void ReleaseStackBuffers(const Lane& lane);

}  // namespace tailfin::agent
