// The walker of Java frames, for the agent's own JVM. Call it under the fault guard.
#pragma once

#include "agent/jvm/vm/metadata.hpp"
#include "common/walk/hotspot/walker.hpp"

// As in metadata.hpp, these are compiled once.
extern template class tailfin::hotspot::CodeBlob<tailfin::jvm::OwnVm>;
extern template class tailfin::hotspot::JavaWalker<tailfin::jvm::OwnVm>;

namespace tailfin::jvm {

using JavaWalker = hotspot::JavaWalker<OwnVm>;

}  // namespace tailfin::jvm
