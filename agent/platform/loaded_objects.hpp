// Finds the module that an address is in. Nothing here locks or allocates, so a signal handler may
// call it once LearnLinkMaps has returned.
#pragma once

#include <link.h>

#include <cstdint>
#include <optional>

namespace tailfin::agent {

struct LoadedObject {
  uint64_t begin = 0;
  uint64_t end = 0;
  const link_map* module = nullptr;
  uint64_t unwind_header = 0;  // Its PT_GNU_EH_FRAME, or 0.

  bool Contains(const void* address) const {
    return reinterpret_cast<uint64_t>(address) - begin < end - begin;
  }
};

// Nothing for a module that the loader is still relocating.
std::optional<LoadedObject> FindObject(const void* address);

// What FindObject does before glibc 2.35, which brought an index for this.
std::optional<LoadedObject> SearchLinkMaps(const void* address);

}  // namespace tailfin::agent
