#include "agent/jvm/vm/java_walker.hpp"

#include "common/walk/hotspot/walker_steps.hpp"

template class tailfin::hotspot::JavaWalker<tailfin::jvm::OwnVm>;
