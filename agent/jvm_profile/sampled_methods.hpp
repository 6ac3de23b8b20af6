// Carries the names of sampled methods from the sampler's signal handler to --profile hot.
#pragma once

#include <string>
#include <vector>

#include "agent/jvm/metadata.hpp"

namespace tailfin::jvm {

void WatchSamples(bool is_wanted);
bool AreSamplesWatched();

// Is offered the Java frames of a sample, from the leaf, until it gives true. It passes over the
// JDK's classes, so their time goes to the application's method that called them. Safe in a signal
// handler.
bool TakeSampledMethod(VmMethod method);

// "com/acme/Svc.handle" for each sample since the last call, as far as there was room. One thread
// at a time.
std::vector<std::string> DrainSampledMethods();

}  // namespace tailfin::jvm
