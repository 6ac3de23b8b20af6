// Warns when --alloc or --leaks is on for a program that has an allocator linked into it.
//
// The program's calls of it are direct, so the agent's hooks never see them. The agent itself can
// tell only if the allocator is exported as malloc; this reads the program's symbol table.
#pragma once

#include "daemon/ingest/contributor.hpp"

namespace tailfin::daemon {

std::shared_ptr<Contributor> MakeLinkedAllocatorCheck(const StreamContext& context);

}  // namespace tailfin::daemon
