// Whether this process may sample whole processors, which is what lets a native agent stay passive.
#pragma once

namespace tailfin::perf {

// True if it may open a clock for each processor and attach a ProcessFilter to it. The first call
// tries that.
bool CanFilterProcessors();
// True if it is in the initial pid namespace as well, so that those clocks serve every process.
bool CanSampleProcessors();
// True if it may open perf events at all.
bool CanSampleThreads();

}  // namespace tailfin::perf
