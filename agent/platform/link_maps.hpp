// Facts about a module that glibc keeps in the private part of its link_map.
//
// Their places differ between versions, so they are found by comparing the modules that are loaded
// with what is known about them. A fact whose place is not found is reported as unknown. Nothing
// here locks or allocates once LearnLinkMaps has returned.
#pragma once

#include <link.h>

#include <cstdint>
#include <optional>
#include <utility>

namespace tailfin::agent {

// Call it before the rest.
void LearnLinkMaps();

// The program's, with which the list of modules begins. Null if the agent cannot find it.
const link_map* FirstLinkMap();

// What dl_iterate_phdr would say of the module's name, address and segments.
std::optional<dl_phdr_info> DescribeLinkMap(const link_map& module);
// These three are for SearchLinkMaps. The extent is empty if it is unknown.
std::pair<uint64_t, uint64_t> ExtentOf(const link_map& module);
bool HasBeenRelocated(const link_map& module);
size_t KnownBytesOfLinkMap();
// Whether the module's symbols are sure to be looked up in the program and its libraries first.
// They are not if it was opened with RTLD_DEEPBIND.
bool SearchesGlobalScopeFirst(const link_map& module);
// Differs each time that a library is loaded. It is 0 if it is unknown.
uint64_t LoadNumberOf(const link_map& module);

}  // namespace tailfin::agent
