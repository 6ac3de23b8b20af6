// The JVM of another process, for the views of common/walk/hotspot.
#pragma once

#include <atomic>

#include "common/process/hotspot/cached_memory.hpp"
#include "common/walk/hotspot/layout.hpp"

namespace tailfin::hotspot {

class RemoteVm {
 public:
  struct State {
    CachedMemory memory;
    VmLayout layout = {};
    std::atomic<Address> compiled_name{1};  // Only one thread uses it, so it has no partner.
  };

  explicit RemoteVm(State& state) : state_(&state) {}

  const VmLayout* operator->() const { return &state_->layout; }
  void Read(Address address, void* to, size_t size) const {
    state_->memory.Read(address, to, size);
  }
  // No read faults.
  static bool MayRead(Address /*address*/) { return true; }
  template <class Function>
  static bool Guarded(const Function& read) {
    read();
    return true;
  }
  std::string_view Bytes(Address address, size_t size) const {
    return state_->memory.Bytes(address, size);
  }
  std::string_view Text(Address address) const { return state_->memory.Text(address); }
  std::atomic<Address>& compiled_name() const { return state_->compiled_name; }

  CachedMemory& memory() const { return state_->memory; }

 private:
  State* state_;
};

}  // namespace tailfin::hotspot
