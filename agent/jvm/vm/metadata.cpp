#include "agent/jvm/vm/metadata.hpp"

#include <classfile_constants.h>

#include "agent/jvm/vm/fault_guard.hpp"

namespace tailfin::jvm {
namespace {

std::string_view SymbolText(Address symbol) {
  return {reinterpret_cast<const char*>(symbol + vm.klass.symbol_body),
          Load<uint16_t>(symbol + vm.klass.symbol_length)};
}

bool IsPointer(Address value) {
  constexpr Address kLowest = 1 << 16;
  constexpr Address kHighest = Address{1} << 47;
  return value % sizeof(Address) == 0 && value >= kLowest && value < kHighest;
}

// Reads a pointer field of `object`, which may be a stale address. Gives 0 if that cannot be done.
[[gnu::always_inline]] inline Address Follow(Address object, Place field) {
  return IsPointer(object) && MayRead(object + field) ? Load(object + field) : 0;
}

}  // namespace

uint32_t CompressedReader::Unsigned() {
  constexpr int kMostBytes = 5;
  constexpr uint8_t kFirstContinuing = 192;
  // Since JDK 20 the encoding avoids the zero byte.
  const uint32_t excluded = vm.version >= 20 ? 1 : 0;
  uint32_t sum = 0;
  for (int index = 0; index < kMostBytes; ++index) {
    const uint8_t byte = Byte();
    sum += (byte - excluded) << (6 * index);
    if (byte < kFirstContinuing) break;
  }
  return sum;
}

int32_t CompressedReader::Signed() {
  const uint32_t folded = Unsigned();
  return static_cast<int32_t>(folded >> 1 ^ -(folded & 1));
}

std::string_view VmClass::name() const { return SymbolText(Load(klass_ + vm.klass.name)); }

std::string_view VmClass::package_name() const {
  const std::string_view whole = name();
  const size_t slash = whole.rfind('/');
  return {whole.data(), slash != std::string_view::npos ? slash : 0};
}

uint16_t VmClass::modifiers() const {
  return Load<uint16_t>(klass_ + vm.klass.access_flags) & ~JVM_ACC_SUPER;
}

// The VM appends "+0x" and an address to the name of a hidden class. Before JDK 15 there were
// anonymous classes instead, which the JDK made for lambdas and method handles.
bool VmClass::is_hidden() const {
  const std::string_view text = name();
  if (vm.version >= 15) return text.find("+0x") != std::string_view::npos;
  return text.find("$$Lambda$") != std::string_view::npos ||
         text.starts_with("java/lang/invoke/LambdaForm$");
}

bool VmMethod::IsPlausible() const {
  const Address own_pool = Follow(Follow(method_, vm.method.const_method), vm.method.constants);
  const Address klass = Follow(own_pool, vm.method.pool_holder);
  // A method that has been redefined keeps the pool of its own version.
  return klass != 0 && Follow(Follow(klass, vm.klass.constants), vm.method.pool_holder) == klass;
}

uint16_t VmMethod::modifiers() const { return Load<uint16_t>(method_ + vm.method.access_flags); }

bool VmMethod::is_native() const { return (modifiers() & JVM_ACC_NATIVE) != 0; }

std::string_view VmMethod::Utf8(Place index_field) const {
  const uint16_t index = Load<uint16_t>(body() + index_field);
  return SymbolText(Load(pool() + vm.method.pool_size + index * sizeof(Address)));
}

int VmMethod::BytecodeIndex(Address pointer) const {
  const Address index = pointer - code();
  return index < code_size() ? static_cast<int>(index) : -1;
}

// The table follows the bytecodes. It holds differences, in the order of the class file.
int VmMethod::Line(int bytecode_index) const {
  constexpr uint8_t kHasLineTable = 1;
  constexpr uint8_t kLongEntry = 0xff;
  if ((Load<uint8_t>(body() + vm.method.flags) & kHasLineTable) == 0) return -1;
  CompressedReader table(code() + code_size());
  int start = 0;
  int line = 0;
  int best_start = 0;
  int best_line = -1;
  for (uint8_t entry = table.Byte(); entry != 0; entry = table.Byte()) {
    start += entry == kLongEntry ? table.Signed() : entry >> 3;
    line += entry == kLongEntry ? table.Signed() : entry & 7;
    if (start == bytecode_index) return line;
    if (start < bytecode_index && start >= best_start) {
      best_start = start;
      best_line = line;
    }
  }
  return best_line;
}

}  // namespace tailfin::jvm
