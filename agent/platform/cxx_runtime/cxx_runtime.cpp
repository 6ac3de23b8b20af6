// Takes the place of the parts of the C++ runtime that would use the host's heap. None of these
// names is exported. A sanitizer's build leaves this file out, so that it sees each allocation.
#include <unistd.h>

#include <cstdlib>
#include <new>

#include "agent/platform/private_heap.hpp"

using tailfin::agent::AllocatePrivate;
using tailfin::agent::FreePrivate;

namespace {

// The agent has no way to go on without a block that it has asked for. So a host that has used up
// its address space gets some time to give a little back.
void* AllocateOrEnd(size_t size, size_t alignment) {
  constexpr int kTries = 1000;
  for (int tries = 0; tries < kTries; ++tries) {
    if (void* const memory = AllocatePrivate(size, alignment)) return memory;
    usleep(10'000);
  }
  abort();
}

}  // namespace

// The library's forms for arrays call these.
void* operator new(size_t size) { return AllocateOrEnd(size, alignof(std::max_align_t)); }
void* operator new(size_t size, std::align_val_t alignment) {
  return AllocateOrEnd(size, static_cast<size_t>(alignment));
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return AllocatePrivate(size);
}
void* operator new(size_t size, std::align_val_t alignment,
                   const std::nothrow_t& /*tag*/) noexcept {
  return AllocatePrivate(size, static_cast<size_t>(alignment));
}
void operator delete(void* memory) noexcept { FreePrivate(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { FreePrivate(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { FreePrivate(memory); }
void operator delete(void* memory, size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  FreePrivate(memory);
}

// The agent catches nothing, so a throw inside libstdc++ is the end anyway. The linker sends these
// calls here. The real functions bring a pool that is taken from malloc as the library loads, and
// the real handler brings a demangler.
extern "C" [[noreturn]] void tailfin_never_throw() { abort(); }
