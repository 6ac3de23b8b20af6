// Whether this process may sample whole processors, which is what lets a native agent stay passive.
#pragma once

namespace tailfin::perf {

// True if it is in the initial pid namespace, and may open a clock for each processor and attach a
// ProcessFilter to it. The first call tries all of that.
bool CanSampleProcessors();
// True if it may open perf events at all.
bool CanSampleThreads();

}  // namespace tailfin::perf
