// Carries the names of sampled methods from the sampler's signal handler to --profile hot.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tailfin::jvm {

void WatchSamples(bool is_wanted);

// "com/acme/Svc.handle" for each sample since the last call, as far as there was room. One thread
// at a time.
std::vector<std::string> DrainSampledMethods();

// Whether a method has been sampled in recursion or on a deep stack, where the larger frame that
// probes give it could overflow the stack. It errs, rarely, towards true.
bool MayOverflowStack(std::string_view holder, std::string_view name);

}  // namespace tailfin::jvm
