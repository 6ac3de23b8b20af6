// Views of HotSpot's classes and methods. They neither lock nor allocate, and hold as long as the
// class is loaded, which it is while one of its methods is on the reader's own stack.
#pragma once

#include <jni.h>

#include <string_view>

#include "agent/jvm/vm/vm_structs.hpp"

namespace tailfin::jvm {

// HotSpot's variable-length integers, as in debug information and line tables.
class CompressedReader {
 public:
  explicit CompressedReader(Address start) : next_(start) {}

  uint8_t Byte() { return Load<uint8_t>(next_++); }
  uint32_t Unsigned();
  int32_t Signed();

 private:
  Address next_;
};

class VmClass {
 public:
  explicit VmClass(Address klass) : klass_(klass) {}

  Address address() const { return klass_; }
  // In modified UTF-8, with slashes.
  std::string_view name() const;
  // Empty for the unnamed package.
  std::string_view package_name() const;
  // Its address is 0 above Object.
  VmClass super() const { return VmClass(Load(klass_ + vm.klass.super)); }
  uint16_t modifiers() const;
  bool is_hidden() const;

 private:
  Address klass_;
};

class VmMethod {
 public:
  explicit VmMethod(Address method) : method_(method) {}

  Address address() const { return method_; }
  // Whether the pointers from here lead to a class and back. May fault if this is no method.
  bool IsPlausible() const;

  VmClass holder() const { return VmClass(Load(pool() + vm.method.pool_holder)); }
  // Unique within the class, and kept when the class is redefined.
  uint16_t number() const { return Load<uint16_t>(body() + vm.method.number); }
  std::string_view name() const { return Utf8(vm.method.name_index); }
  std::string_view descriptor() const { return Utf8(vm.method.signature_index); }
  uint16_t modifiers() const;
  bool is_native() const;

  // The index of the bytecode at `pointer`; -1 if that lies outside this method.
  int BytecodeIndex(Address pointer) const;
  // -1 if the method has no line table.
  int Line(int bytecode_index) const;

 private:
  Address body() const { return Load(method_ + vm.method.const_method); }
  Address pool() const { return Load(body() + vm.method.constants); }
  Address code() const { return body() + vm.method.const_method_size; }
  uint16_t code_size() const { return Load<uint16_t>(body() + vm.method.code_size); }
  std::string_view Utf8(Place index_field) const;

  Address method_;
};

// For a VmMethod. It is 0 if the method is gone. From JDK 26 on, an id is no pointer.
inline Address AddressOf(jmethodID method) {
  static_assert(kNewestKnownJdk <= 25);
  return Load(reinterpret_cast<Address>(method));
}

}  // namespace tailfin::jvm
