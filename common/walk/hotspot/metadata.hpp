// Views of HotSpot's classes and methods. They hold as long as the class is loaded, which it is
// while one of its methods is on a stack that does not change.
#pragma once

#include <string_view>

#include "common/settings/address_space.hpp"
#include "common/walk/hotspot/layout.hpp"

namespace tailfin::hotspot {

inline bool IsPointer(Address value) {
  constexpr Address kLowest = 1 << 16;
  constexpr Address kHighest = Address{1} << kAddressBits;
  return value % sizeof(Address) == 0 && value >= kLowest && value < kHighest;
}

template <class Vm>
std::string_view SymbolText(Vm vm, Address symbol) {
  return vm.Bytes(symbol + vm->klass.symbol_body,
                  Load<uint16_t>(vm, symbol + vm->klass.symbol_length));
}

// HotSpot's variable-length integers, as in debug information and line tables.
template <class Vm>
class CompressedReader {
 public:
  explicit CompressedReader(Address start, Vm vm) : vm_(vm), next_(start) {}

  uint8_t Byte() { return Load<uint8_t>(vm_, next_++); }
  uint32_t Unsigned();
  int32_t Signed();

 private:
  [[no_unique_address]] Vm vm_;
  Address next_;
};

template <class Vm>
class Class {
 public:
  explicit Class(Address klass, Vm vm = {}) : vm_(vm), klass_(klass) {}

  Address address() const { return klass_; }
  // In modified UTF-8, with slashes.
  std::string_view name() const;
  // Empty for the unnamed package.
  std::string_view package_name() const;
  // Its address is 0 above Object.
  Class super() const { return Class(Load(vm_, klass_ + vm_->klass.super), vm_); }
  uint16_t modifiers() const;
  bool is_hidden() const;

 private:
  [[no_unique_address]] Vm vm_;
  Address klass_;
};

template <class Vm>
class Method {
 public:
  explicit Method(Address method, Vm vm = {}) : vm_(vm), method_(method) {}

  Address address() const { return method_; }
  // Whether the pointers from here lead to a class and back. May fault if this is no method.
  bool IsPlausible() const;

  Class<Vm> holder() const { return Class<Vm>(Load(vm_, pool() + vm_->method.pool_holder), vm_); }
  // Unique within the class, and kept when the class is redefined.
  uint16_t number() const { return Load<uint16_t>(vm_, body() + vm_->method.number); }
  std::string_view name() const { return Utf8(vm_->method.name_index); }
  std::string_view descriptor() const { return Utf8(vm_->method.signature_index); }
  uint16_t modifiers() const;
  bool is_native() const;

  // The index of the bytecode at `pointer`; -1 if that lies outside this method.
  int BytecodeIndex(Address pointer) const;
  // -1 if the method has no line table.
  int Line(int bytecode_index) const;

 private:
  Address body() const { return Load(vm_, method_ + vm_->method.const_method); }
  Address pool() const { return Load(vm_, body() + vm_->method.constants); }
  Address code() const { return body() + vm_->method.const_method_size; }
  uint16_t code_size() const { return Load<uint16_t>(vm_, body() + vm_->method.code_size); }
  std::string_view Utf8(Place index_field) const;
  // Reads a pointer field of `object`, which may be a stale address. Gives 0 if that cannot be
  // done.
  [[gnu::always_inline]] Address Follow(Address object, Place field) const {
    return IsPointer(object) && vm_.MayRead(object + field) ? Load(vm_, object + field) : 0;
  }

  [[no_unique_address]] Vm vm_;
  Address method_;
};

template <class Vm>
uint32_t CompressedReader<Vm>::Unsigned() {
  constexpr int kMostBytes = 5;
  constexpr uint8_t kFirstContinuing = 192;
  // Since JDK 20 the encoding avoids the zero byte.
  const uint32_t excluded = vm_->version >= 20 ? 1 : 0;
  uint32_t sum = 0;
  for (int index = 0; index < kMostBytes; ++index) {
    const uint8_t byte = Byte();
    sum += (byte - excluded) << (6 * index);
    if (byte < kFirstContinuing) break;
  }
  return sum;
}

template <class Vm>
int32_t CompressedReader<Vm>::Signed() {
  const uint32_t folded = Unsigned();
  return static_cast<int32_t>(folded >> 1 ^ -(folded & 1));
}

template <class Vm>
std::string_view Class<Vm>::name() const {
  return SymbolText(vm_, Load(vm_, klass_ + vm_->klass.name));
}

template <class Vm>
std::string_view Class<Vm>::package_name() const {
  const std::string_view whole = name();
  const size_t slash = whole.rfind('/');
  return {whole.data(), slash != std::string_view::npos ? slash : 0};
}

template <class Vm>
uint16_t Class<Vm>::modifiers() const {
  constexpr uint16_t kSuper = 0x20;
  return Load<uint16_t>(vm_, klass_ + vm_->klass.access_flags) & ~kSuper;
}

// The VM appends "+0x" and an address to the name of a hidden class. Before JDK 15 there were
// anonymous classes instead, which the JDK made for lambdas and method handles.
template <class Vm>
bool Class<Vm>::is_hidden() const {
  const std::string_view text = name();
  if (vm_->version >= 15) return text.find("+0x") != std::string_view::npos;
  return text.find("$$Lambda$") != std::string_view::npos ||
         text.starts_with("java/lang/invoke/LambdaForm$");
}

template <class Vm>
bool Method<Vm>::IsPlausible() const {
  const Address own_pool = Follow(Follow(method_, vm_->method.const_method), vm_->method.constants);
  const Address klass = Follow(own_pool, vm_->method.pool_holder);
  // A method that has been redefined keeps the pool of its own version.
  return klass != 0 &&
         Follow(Follow(klass, vm_->klass.constants), vm_->method.pool_holder) == klass;
}

template <class Vm>
uint16_t Method<Vm>::modifiers() const {
  return Load<uint16_t>(vm_, method_ + vm_->method.access_flags);
}

template <class Vm>
bool Method<Vm>::is_native() const {
  constexpr uint16_t kNative = 0x100;
  return (modifiers() & kNative) != 0;
}

template <class Vm>
std::string_view Method<Vm>::Utf8(Place index_field) const {
  const uint16_t index = Load<uint16_t>(vm_, body() + index_field);
  return SymbolText(vm_, Load(vm_, pool() + vm_->method.pool_size + index * sizeof(Address)));
}

template <class Vm>
int Method<Vm>::BytecodeIndex(Address pointer) const {
  const Address index = pointer - code();
  return index < code_size() ? static_cast<int>(index) : -1;
}

// The table follows the bytecodes. It holds differences, in the order of the class file.
template <class Vm>
int Method<Vm>::Line(int bytecode_index) const {
  constexpr uint8_t kHasLineTable = 1;
  constexpr uint8_t kLongEntry = 0xff;
  if ((Load<uint8_t>(vm_, body() + vm_->method.flags) & kHasLineTable) == 0) return -1;
  CompressedReader<Vm> table(code() + code_size(), vm_);
  // Both have 16 bits in a class file, which also bounds the count of entries.
  uint16_t start = 0;
  uint16_t line = 0;
  int best_start = 0;
  int best_line = -1;
  for (int count = 0; count <= UINT16_MAX; ++count) {
    const uint8_t entry = table.Byte();
    if (entry == 0) break;
    start += static_cast<uint16_t>(entry == kLongEntry ? table.Signed() : entry >> 3);
    line += static_cast<uint16_t>(entry == kLongEntry ? table.Signed() : entry & 7);
    if (start == bytecode_index) return line;
    if (start < bytecode_index && start >= best_start) {
      best_start = start;
      best_line = line;
    }
  }
  return best_line;
}

}  // namespace tailfin::hotspot
