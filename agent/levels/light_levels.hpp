// The two levels that have no thread: passive and sampling.
//
// Each tells the daemon once that it has begun, and keeps no descriptor. One thread at a time calls
// these.
#pragma once

#include <string>

#include "agent/core/stream.hpp"
#include "common/settings/settings.hpp"

namespace tailfin::agent {

// The circumstances in which a level begins.
struct StartContext {
  bool is_launched = false;  // The agent came with the program, and not by an attach.
  bool is_starting = false;  // The caller is the only thread of a new program or process.
  bool needs_daemon = false;
  uint64_t parent_stream = 0;
  std::string notice = {};
};

// These give what went wrong, or nothing. A passive agent can begin without a daemon, since one
// that starts later finds the agent's fault area.
std::string BeginPassive(settings::Settings& settings, const StartContext& start);
std::string BeginSampling(settings::Settings& settings, size_t pool_size,
                          const StartContext& start);
// Goes on at the sampling level in the stream that the link thread has left.
void ContinueSampling(Stream& stream, const settings::Settings& settings);

// Whether the daemon has been told to stop recording.
bool IsLightLevelDetached();
// Takes away every timer and handler. The memory stays, so that the daemon goes on from outside.
void SuspendLightLevel();
// Does the same, and gives the memory back as well.
void EndLightLevel();
void ForgetParentsStream();  // In a forked child. It makes no system call.

}  // namespace tailfin::agent
