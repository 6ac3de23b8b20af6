#include "agent/jvm/vm/jvm_imports.hpp"

#include "agent/platform/imports.hpp"

namespace tailfin::jvm {
namespace {

template <class Use>
void WithLibrary(std::string_view library, const Use& use) {
  std::pair request(library, &use);
  const auto visit = [](dl_phdr_info* module, size_t /*size*/, void* untyped) {
    const auto& [name, user] = *static_cast<decltype(&request)>(untyped);
    if (!std::string_view(module->dlpi_name).ends_with(name)) return 0;
    (*user)(agent::DynamicSection(*module));
    return 1;
  };
  dl_iterate_phdr(visit, &request);
}

}  // namespace

void* RedirectImport(std::string_view library, std::string_view name, void* replacement) {
  void* replaced = nullptr;
  WithLibrary(library, [&](const agent::DynamicSection& section) {
    const agent::ImportLock changing;
    section.ForEachImport([&](std::string_view found, agent::Import import) {
      if (found != name) return;
      void* const earlier = import.value();
      import.Replace(earlier, replacement);
      if (import.value() == replacement) replaced = earlier;
    });
  });
  return replaced;
}

void* FindJvmFunction(std::string_view name) {
  void* function = nullptr;
  WithLibrary(kJvmLibrary,
              [&](const agent::DynamicSection& section) { function = section.FindFunction(name); });
  return function;
}

int64_t AskLargestHeap() {
  const auto ask = reinterpret_cast<int64_t (*)()>(FindJvmFunction("JVM_MaxMemory"));
  return ask != nullptr ? ask() : 0;
}

}  // namespace tailfin::jvm
