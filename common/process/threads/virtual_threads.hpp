// The virtual threads that no carrier has. They exist only in the heap, where the JDK lists them in
// its containers of threads.
#pragma once

#include "common/process/threads/thread_dump.hpp"

namespace tailfin::threads {

// They get the id 0. It adds nothing for a process that is no JVM of JDK 21 or later.
void AddParkedVirtualThreads(symbols::ModuleStore& store, const symbols::TargetFiles& files,
                             ThreadDump& dump);

}  // namespace tailfin::threads
