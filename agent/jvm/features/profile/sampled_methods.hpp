// Carries the names of sampled methods from the sampler's signal handler to --profile hot.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "agent/jvm/vm/metadata.hpp"

namespace tailfin::jvm {

void WatchSamples(bool is_wanted);
bool AreSamplesWatched();

// Is given all Java frames of one sample, from the leaf. Safe in a signal handler.
class SampledStack {
 public:
  // `thread` is HotSpot's JavaThread, which was interrupted at `stack_pointer`.
  SampledStack(Address thread, Address stack_pointer);

  // It passes over the JDK's classes, so their time goes to the application's method that called
  // them.
  void Add(VmMethod method);

 private:
  bool IsRepeated(VmMethod method);

  bool is_deep_;
  bool has_leaf_ = false;
  size_t seen_count_ = 0;
  std::array<uint32_t, 256> seen_{};  // A hash set of the methods so far.
};

// "com/acme/Svc.handle" for each sample since the last call, as far as there was room. One thread
// at a time.
std::vector<std::string> DrainSampledMethods();

// Whether a method has been sampled in recursion or on a deep stack, where the larger frame that
// probes give it could overflow the stack. It errs, rarely, towards true.
bool MayOverflowStack(std::string_view holder, std::string_view name);

}  // namespace tailfin::jvm
