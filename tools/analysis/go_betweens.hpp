// Which functions only allocate or lock for their callers, and so are never shown as a site.
#pragma once

#include "tools/analysis/call_tree.hpp"

namespace tailfin::analysis {

// True for the languages' own libraries, for allocators, and for well-known wrappers of malloc. A
// wrapper is known by its whole name: any other function may have "alloc" in its name and be a
// site.
bool IsGoBetween(const Method& method);
// The innermost method of a stack that is none, or else its leaf.
MethodId SiteOf(const CallTree& tree, NodeId stack);

}  // namespace tailfin::analysis
