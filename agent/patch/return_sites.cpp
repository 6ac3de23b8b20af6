#include "agent/patch/return_sites.hpp"

#include "agent/native/modules.hpp"
#include "agent/native/return_thunks.hpp"

namespace tailfin::agent {
namespace {

constinit std::atomic<size_t> sites_taken{0};  // Only a count.

bool IsCompiledCode(uint64_t return_address) {
  ModuleFinder finder;
  const NativeModule* const module = finder.Find(return_address);
  if (module == nullptr) return false;
  // makecontext plants the address of a function's first byte.
  const uint64_t address = return_address - module->bias;
  return module->table.FindFunction(address - 1) || module->table.FindFunction(address);
}

}  // namespace

constinit Lazy<ReturnSites> tailfin_return_sites;

bool MapReturnSites() {
  if (tailfin_return_sites.get() != nullptr) return true;
  const ReturnSites* const sites = tailfin_return_sites.Ensure();
  if (sites == nullptr) return false;
  return_thunks.Publish(tailfin_return_thunks, kReturnSites, sites->real_returns);
  return true;
}

uint64_t FindOrAddThunk(uint64_t return_address) {
  if (const uint64_t thunk = FindThunk(return_address)) return thunk;
  if (sites_taken >= kReturnSites || !IsCompiledCode(return_address)) return 0;
  const size_t number = ++sites_taken;
  if (number >= kReturnSites) return 0;
  // Two threads may each add a thunk for one place; both work.
  ReturnSites& sites = *tailfin_return_sites.get();
  sites.real_returns[number] = return_address;
  for (uint16_t at = HashOfReturn(return_address);; ++at) {
    uint16_t empty = 0;
    if (sites.index[at].compare_exchange_strong(empty, number, std::memory_order_release)) {
      return ThunkAt(number);
    }
  }
}

}  // namespace tailfin::agent
