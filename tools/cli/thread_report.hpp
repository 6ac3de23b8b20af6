// A thread dump as `tailfin threads` prints it, whether of a live process or from a recording.
#pragma once

#include "tools/analysis/thread_states.hpp"

namespace tailfin::cli {

using analysis::ThreadReport;

void PrintAsText(const ThreadReport& report);
void PrintAsJson(const ThreadReport& report);

}  // namespace tailfin::cli
