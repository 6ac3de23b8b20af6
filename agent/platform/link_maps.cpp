#include "agent/platform/link_maps.hpp"

#include <algorithm>

// The linker's name for the start of the library.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[];  // NOLINT

namespace tailfin::agent {
namespace {

// Places are counted in words from the start of a link_map, and are 0 if they are unknown.
struct LinkMapLayout {
  const link_map* program = nullptr;
  size_t segments = 0;     // l_phdr. The entry point follows, and then the number of segments.
  size_t extent = 0;       // l_map_start. l_map_end follows.
  size_t first_scope = 0;  // l_scope_mem[0]
  size_t load_number = 0;  // l_serial
};
// Written before the agent starts.
constinit LinkMapLayout link_map_layout;

constexpr size_t kFirstPrivateWord = sizeof(link_map) / sizeof(uintptr_t);

[[gnu::no_sanitize("address", "thread")]] uintptr_t WordAt(const link_map& module, size_t place) {
  return reinterpret_cast<const uintptr_t*>(&module)[place];
}

uintptr_t AddressOfWord(const link_map& module, size_t place) {
  return reinterpret_cast<uintptr_t>(&module) + place * sizeof(uintptr_t);
}

// The loader allocates a module's first name right behind its link_map, and l_libname points there.
// This gives 0 for the loader's own link_map, which is made in another way.
size_t CountWords(const link_map& module) {
  constexpr size_t kFirstName = 7;
  constexpr size_t kMostWords = 512;
  const size_t words = (WordAt(module, kFirstName) - AddressOfWord(module, 0)) / sizeof(uintptr_t);
  return module.l_addr != _r_debug.r_ldbase && words <= kMostWords ? words : 0;
}

size_t FindSegments(const link_map& program, const dl_phdr_info& known) {
  for (size_t place = kFirstPrivateWord; place + 2 < CountWords(program); ++place) {
    if (WordAt(program, place) == reinterpret_cast<uintptr_t>(known.dlpi_phdr) &&
        static_cast<uint16_t>(WordAt(program, place + 2)) == known.dlpi_phnum) {
      return place;
    }
  }
  return 0;
}

size_t FindExtent(const link_map& own) {
  const auto start = reinterpret_cast<uintptr_t>(__ehdr_start);
  for (size_t place = kFirstPrivateWord; place + 1 < CountWords(own); ++place) {
    if (WordAt(own, place) == start &&
        WordAt(own, place + 1) > reinterpret_cast<uintptr_t>(_DYNAMIC))
      return place;
  }
  return 0;
}

// An array of four scopes is followed by its size, and by a pointer to it.
size_t FindFirstScope(const link_map& program) {
  constexpr size_t kScopes = 4;
  for (size_t place = kFirstPrivateWord; place + kScopes + 1 < CountWords(program); ++place) {
    if (WordAt(program, place + kScopes) == kScopes &&
        WordAt(program, place + kScopes + 1) == AddressOfWord(program, place)) {
      return place;
    }
  }
  return 0;
}

// The number is 0 for the program, and grows along the list.
bool IsLoadNumber(const link_map& program, size_t place, uint64_t loads) {
  size_t libraries = 0;
  uint64_t last = WordAt(program, place);
  if (last != 0) return false;
  for (const link_map* module = program.l_next; module != nullptr; module = module->l_next) {
    if (CountWords(*module) == 0) continue;
    if (place >= CountWords(*module)) return false;
    const uint64_t number = WordAt(*module, place);
    if (number <= last || number >= loads) return false;
    last = number;
    ++libraries;
  }
  return libraries >= 2;
}

}  // namespace

void LearnLinkMaps() {
  if (link_map_layout.program != nullptr) return;
  const auto learn = [](dl_phdr_info* known, size_t, void*) {
    const link_map* const program = _r_debug.r_map;
    const link_map* own = program;
    while (own != nullptr && own->l_ld != _DYNAMIC) own = own->l_next;
    if (own == nullptr) return 1;
    link_map_layout = {program, FindSegments(*program, *known), FindExtent(*own),
                       FindFirstScope(*program)};
    for (size_t place = CountWords(*program); place-- > kFirstPrivateWord;) {
      if (!IsLoadNumber(*program, place, known->dlpi_adds)) continue;
      link_map_layout.load_number = place;
      break;
    }
    return 1;
  };
  dl_iterate_phdr(learn, nullptr);  // The list does not change meanwhile.
}

const link_map* FirstLinkMap() { return link_map_layout.program; }

std::optional<dl_phdr_info> DescribeLinkMap(const link_map& module) {
  const size_t place = link_map_layout.segments;
  if (place == 0) return std::nullopt;
  dl_phdr_info info{};
  info.dlpi_addr = module.l_addr;
  info.dlpi_name = module.l_name;
  info.dlpi_phdr = reinterpret_cast<const ElfW(Phdr)*>(WordAt(module, place));
  info.dlpi_phnum = static_cast<uint16_t>(WordAt(module, place + 2));
  return info;
}

std::pair<uint64_t, uint64_t> ExtentOf(const link_map& module) {
  const size_t place = link_map_layout.extent;
  if (place == 0) return {};
  return {WordAt(module, place), WordAt(module, place + 1)};
}

// A word of flags lies at a fixed distance from l_phdr, in every version up to 2.34. What came with
// the program has been relocated before any constructor runs. A library that is opened later has
// been once the loader calls its constructors.
bool HasBeenRelocated(const link_map& module) {
  constexpr size_t kFlagsFromSegments = 14;
  constexpr uint64_t kWasOpened = 1 << 1, kInitWasCalled = 1 << 3;
  const uint64_t flags = WordAt(module, link_map_layout.segments + kFlagsFromSegments) >> 32;
  return (flags & kWasOpened) == 0 || (flags & kInitWasCalled) != 0;
}

size_t KnownBytesOfLinkMap() {
  return (std::max(link_map_layout.extent, kFirstPrivateWord) + 2) * sizeof(uintptr_t);
}

bool SearchesGlobalScopeFirst(const link_map& module) {
  const size_t place = link_map_layout.first_scope;
  return place != 0 && WordAt(module, place) == WordAt(*link_map_layout.program, place);
}

uint64_t LoadNumberOf(const link_map& module) {
  return link_map_layout.load_number != 0 ? WordAt(module, link_map_layout.load_number) : 0;
}

}  // namespace tailfin::agent
