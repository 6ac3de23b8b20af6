#include "agent/crash/abort_message.hpp"

#include <dlfcn.h>
#include <unwind.h>

#include "agent/platform/imports.hpp"
#include "agent/platform/link_maps.hpp"
#include "agent/platform/loaded_objects.hpp"
#include "agent/platform/memory_file.hpp"

namespace tailfin::agent {
namespace {

class Inspection {
 public:
  uint64_t Word(uint64_t address) const {
    uint64_t word = 0;
    memory_.Copy(address, {reinterpret_cast<char*>(&word), sizeof word});
    return word;
  }
  void CopyText(uint64_t address, std::span<char> room) const {
    std::ranges::fill(room, '\0');
    memory_.Copy(address, room);
    // What follows the text is none of the daemon's business.
    std::fill(std::ranges::find(room, '\0'), room.end(), '\0');
  }
  // `type` is a std::type_info.
  bool IsNamed(uint64_t type, std::string_view name) const {
    std::array<char, 64> text{};
    CopyText(Word(type + 8), std::span(text).first(text.size() - 1));
    return text.data() == name;
  }

  // The std::exception within an object of this type, or 0. The Itanium C++ ABI has the layouts.
  uint64_t FindStandardException(uint64_t type, uint64_t object, int depth = 0) const {
    if (depth > 16) return 0;
    if (IsNamed(type, "St9exception")) return object;
    const uint64_t kind = Word(Word(type) - 8);
    if (IsNamed(kind, "N10__cxxabiv120__si_class_type_infoE"))
      return FindStandardException(Word(type + 16), object, depth + 1);
    if (!IsNamed(kind, "N10__cxxabiv121__vmi_class_type_infoE")) return 0;
    for (uint64_t index = 0; index < std::min<uint64_t>(Word(type + 16) >> 32, 8); ++index) {
      const uint64_t base = type + 24 + 16 * index, flags = Word(base + 8);
      const auto offset = static_cast<uint64_t>(static_cast<int64_t>(flags) >> 8);
      const bool is_virtual = (flags & 1) != 0, is_public = (flags & 2) != 0;
      const uint64_t part = object + (is_virtual ? Word(Word(object) + offset) : offset);
      if (const uint64_t found = is_public ? FindStandardException(Word(base), part, depth + 1) : 0)
        return found;
    }
    return 0;
  }

 private:
  MemoryFile memory_;
};

std::optional<dl_phdr_info> ModuleAt(uint64_t address) {
  const std::optional<LoadedObject> object = FindObject(reinterpret_cast<void*>(address));
  return object ? DescribeLinkMap(*object->module) : std::nullopt;
}

// The module that has called abort, which is the first outside libc.
std::optional<dl_phdr_info> FindCallerOfAbort(std::span<const uint64_t> stack) {
  for (const uint64_t address : stack) {
    const std::optional<dl_phdr_info> module = ModuleAt(address);
    if (!module || !std::string_view(module->dlpi_name).ends_with("/libc.so.6")) return module;
  }
  return std::nullopt;
}

// Only where libstdc++'s own handler of std::terminate has aborted. It has just called what()
// itself, so a second call is as safe as the first.
void ReadUncaughtException(std::span<const uint64_t> stack, wire::AbortMessage& message) {
  const std::optional<dl_phdr_info> caller = FindCallerOfAbort(stack);
  if (!caller ||
      std::string_view(caller->dlpi_name).find("/libstdc++.so") == std::string_view::npos)
    return;
  const DynamicSection runtime(*caller);
  using Getter = uint64_t (*)();
  const auto current_type =
      reinterpret_cast<Getter>(runtime.FindFunction("__cxa_current_exception_type"));
  const auto globals = reinterpret_cast<Getter>(runtime.FindFunction("__cxa_get_globals"));
  const auto handler = reinterpret_cast<Getter>(runtime.FindFunction("_ZSt13get_terminatev"));
  if (current_type == nullptr || globals == nullptr || handler == nullptr ||
      reinterpret_cast<void*>(handler()) !=
          runtime.FindFunction("_ZN9__gnu_cxx27__verbose_terminate_handlerEv")) {
    return;
  }
  const uint64_t type = current_type();
  if (type == 0) return;
  const Inspection inspection;
  inspection.CopyText(inspection.Word(type + 8), message.exception_type);
  // The object follows its header, unless it was thrown again and the header only points to it.
  constexpr uint64_t kUnwindHeader = 80;
  const uint64_t header = inspection.Word(globals());
  const bool is_dependent = (inspection.Word(header + kUnwindHeader) & 0xff) == 1;
  const uint64_t object =
      is_dependent ? inspection.Word(header) : header + kUnwindHeader + sizeof(_Unwind_Exception);
  const uint64_t exception = inspection.FindStandardException(type, object);
  if (exception == 0) return;
  // Its two destructors come first.
  const auto what =
      reinterpret_cast<uint64_t (*)(uint64_t)>(inspection.Word(inspection.Word(exception) + 16));
  if (what != nullptr) inspection.CopyText(what(exception), message.text);
}

}  // namespace

void ReadAbortMessage(std::span<const uint64_t> stack, wire::AbortMessage& message) {
  // glibc leaves its last words for debuggers, behind a count of bytes.
  const std::optional<dl_phdr_info> libc = stack.empty() ? std::nullopt : ModuleAt(stack[0]);
  const auto* const last_words =
      libc ? static_cast<const uint64_t*>(DynamicSection(*libc).FindVariable("__abort_msg"))
           : nullptr;
  if (last_words == nullptr || *last_words == 0) return ReadUncaughtException(stack, message);
  Inspection().CopyText(*last_words + sizeof(uint32_t), message.text);
}

}  // namespace tailfin::agent
