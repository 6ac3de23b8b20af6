// The JVM that the agent is in, for the views of common/walk/hotspot.
#pragma once

#include <cstring>
#include <string_view>

#include "agent/jvm/vm/fault_guard.hpp"
#include "common/walk/hotspot/layout.hpp"

namespace tailfin::jvm {

using hotspot::Address;
using hotspot::kAbsent;
using hotspot::kNewestKnownJdk;
using hotspot::Place;
using hotspot::VmLayout;

// Set once by ReadVmLayout, before any signal handler can look.
extern VmLayout vm;

struct OwnVm {
  const VmLayout* operator->() const { return &vm; }
  static void Read(Address address, void* to, size_t size) {
    std::memcpy(to, reinterpret_cast<const void*>(address), size);
  }
  static bool MayRead(Address address) { return jvm::MayRead(address); }
  template <class Function>
  static bool Guarded(const Function& read) {
    return jvm::Guarded(read);
  }
  static std::string_view Bytes(Address address, size_t size) {
    return {reinterpret_cast<const char*>(address), size};
  }
  static std::string_view Text(Address address) {
    constexpr Address kPage = 4096;
    if (address == 0 || !MayRead(address & ~(kPage - 1))) return "";
    const auto* const text = reinterpret_cast<const char*>(address);
    const size_t in_page = kPage - address % kPage;
    const size_t size = strnlen(text, in_page);
    return {text, size == in_page && MayRead(address + size) ? strnlen(text, size + kPage) : size};
  }
  static std::atomic<Address>& compiled_name() {
    static constinit std::atomic<Address> name{1};  // Guards no data.
    return name;
  }
};

template <class T = Address>
T Load(Address address) {
  return hotspot::Load<T>(OwnVm(), address);
}

// False if this JVM is too new, or lacks something that we cannot do without.
bool ReadVmLayout(void* libjvm);

// These are for what is seldom needed, since each call searches the tables. A name is
// "Type::field".
Place FindVmField(const char* name);
Place FindVmTypeSize(const char* type);

}  // namespace tailfin::jvm
