// For stacks that the daemon has walked itself.
#pragma once

#include "common/process/symbols/process_unwinder.hpp"
#include "daemon/ingest/open_chunk.hpp"

namespace tailfin::daemon {

// Adds the frames and their modules to `chunk`, and their ids to `stack`.
void AppendNativeFrames(const symbols::NativeStack& native, OpenChunk& chunk, model::Stack& stack);

}  // namespace tailfin::daemon
