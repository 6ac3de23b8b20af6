#include "agent/jvm/vm/metadata.hpp"

template class tailfin::hotspot::CompressedReader<tailfin::jvm::OwnVm>;
template class tailfin::hotspot::Class<tailfin::jvm::OwnVm>;
template class tailfin::hotspot::Method<tailfin::jvm::OwnVm>;
