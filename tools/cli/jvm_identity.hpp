// A JVM says who it is, and which flags it has, once in each chunk. The window of a dump may miss
// that moment, and readers of .jfr files need those events. So they are copied into the window.
#pragma once

#include "format/model/sink.hpp"
#include "tools/cli/listed_chunks.hpp"

namespace tailfin::cli {

// Writes a chunk with those events, unless the stream is no JVM's, has nothing in the window, or
// has them in the window anyway.
void WriteJvmIdentity(DaemonClient& daemon, const control::Stream& stream, model::TimeRange window,
                      model::Sink& sink);

}  // namespace tailfin::cli
