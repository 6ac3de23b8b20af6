// Java frames that the daemon has read from outside, as constants of a chunk.
#pragma once

#include "common/process/hotspot/java_stack.hpp"
#include "daemon/ingest/open_chunk.hpp"

namespace tailfin::daemon {

void AppendJavaFrames(const hotspot::JavaStack& java, OpenChunk& chunk, model::Stack& stack);

}  // namespace tailfin::daemon
