#include "agent/platform/loaded_objects.hpp"

#include <dlfcn.h>

#include <span>

#include "agent/platform/link_maps.hpp"
#include "agent/platform/newer_glibc.hpp"
#include "agent/platform/readable.hpp"
#include "common/settings/address_space.hpp"

[[gnu::weak]] int FindInLoadersIndex(void* address, dl_find_object* result)
    TAILFIN_IF_PRESENT(_dl_find_object);

namespace tailfin::agent {

std::optional<LoadedObject> FindObject(const void* address) {
  if (FindInLoadersIndex == nullptr) return SearchLinkMaps(address);
  dl_find_object found;
  if (FindInLoadersIndex(const_cast<void*>(address), &found) != 0 || found.dlfo_link_map == nullptr)
    return std::nullopt;
  return LoadedObject{reinterpret_cast<uint64_t>(found.dlfo_map_start),
                      reinterpret_cast<uint64_t>(found.dlfo_map_end), found.dlfo_link_map,
                      reinterpret_cast<uint64_t>(found.dlfo_eh_frame)};
}

// Another thread may unload a library meanwhile, and free its link_map. So each link is checked
// before it is followed, and only the module that has the address is read beyond its link_map.
std::optional<LoadedObject> SearchLinkMaps(const void* address) {
  uint64_t readable_page = 0;
  const auto is_readable = [&](uint64_t place) {
    if (place / kSmallestPage != readable_page && !IsReadable(place)) return false;
    readable_page = place / kSmallestPage;
    return true;
  };
  const link_map* previous = nullptr;
  for (const link_map* module = FirstLinkMap(); module != nullptr; module = module->l_next) {
    const auto place = reinterpret_cast<uint64_t>(module);
    if (place % alignof(link_map) != 0 || !is_readable(place) ||
        !is_readable(place + KnownBytesOfLinkMap() - sizeof place) || module->l_prev != previous) {
      return std::nullopt;
    }
    previous = module;
    const auto [begin, end] = ExtentOf(*module);
    LoadedObject object{begin, end, module};
    if (!object.Contains(address)) continue;
    const std::optional<dl_phdr_info> info = DescribeLinkMap(*module);
    if (!info || !HasBeenRelocated(*module) || !IsReadable(begin)) return std::nullopt;
    for (const ElfW(Phdr) & segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
      if (segment.p_type == PT_GNU_EH_FRAME)
        object.unwind_header = module->l_addr + segment.p_vaddr;
    }
    return object;
  }
  return std::nullopt;
}

}  // namespace tailfin::agent
