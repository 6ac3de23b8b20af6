#pragma once

#include "agent/core/writer.hpp"

namespace tailfin::jvm {

// An event for each numeric or boolean -XX flag that somebody, or the JVM itself, has set. Flags
// that hold text may hold secrets.
void EmitFlags(agent::Writer& writer);

}  // namespace tailfin::jvm
