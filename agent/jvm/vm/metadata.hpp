// The classes and methods of the agent's own JVM. Reading them neither locks nor allocates.
#pragma once

#include <jni.h>

#include "agent/jvm/vm/vm_structs.hpp"
#include "common/walk/hotspot/metadata.hpp"

// Their longer functions are compiled once, and not inlined: that would deepen the frames of signal
// handlers.
extern template class tailfin::hotspot::CompressedReader<tailfin::jvm::OwnVm>;
extern template class tailfin::hotspot::Class<tailfin::jvm::OwnVm>;
extern template class tailfin::hotspot::Method<tailfin::jvm::OwnVm>;

namespace tailfin::jvm {

using VmClass = hotspot::Class<OwnVm>;
using VmMethod = hotspot::Method<OwnVm>;

// For a VmMethod. It is 0 if the method is gone. From JDK 26 on, an id is no pointer.
inline Address AddressOf(jmethodID method) {
  static_assert(kNewestKnownJdk <= 25);
  return Load(reinterpret_cast<Address>(method));
}

}  // namespace tailfin::jvm
