#include "agent/jvm/features/runtime/jvm_imports.hpp"

#include "agent/platform/imports.hpp"

namespace tailfin::jvm {

void* RedirectJvmImport(std::string_view name, void* replacement) {
  struct Request {
    std::string_view name;
    void* replacement;
    void* earlier = nullptr;
  } request{name, replacement};
  const auto visit = [](dl_phdr_info* module, size_t /*size*/, void* untyped) {
    if (!std::string_view(module->dlpi_name).ends_with("/libjvm.so")) return 0;
    const agent::ImportLock changing;
    Request& asked = *static_cast<Request*>(untyped);
    agent::DynamicSection(*module).ForEachImport([&](std::string_view found, agent::Import import) {
      if (found != asked.name) return;
      void* const earlier = import.value();
      import.Replace(earlier, asked.replacement);
      if (import.value() == asked.replacement) asked.earlier = earlier;
    });
    return 1;
  };
  dl_iterate_phdr(visit, &request);
  return request.earlier;
}

}  // namespace tailfin::jvm
