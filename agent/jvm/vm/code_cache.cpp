#include "agent/jvm/vm/java_walker.hpp"

template class tailfin::hotspot::CodeBlob<tailfin::jvm::OwnVm>;
