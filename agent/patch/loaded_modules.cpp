#include "agent/patch/loaded_modules.hpp"

#include <gnu/libc-version.h>
#include <link.h>
#include <sys/mman.h>

#include <span>

#include "agent/native/modules.hpp"
#include "agent/platform/imports.hpp"

namespace tailfin::agent {

uint64_t CountModuleChanges(const ForkLock& /*held*/) {
  uint64_t changes = 0;
  const auto count = [](dl_phdr_info* info, size_t, void* result) {
    *static_cast<uint64_t*>(result) = info->dlpi_adds + info->dlpi_subs;
    return 1;
  };
  dl_iterate_phdr(count, &changes);
  return changes;
}

void ForEachModule(const ForkLock& /*held*/,
                   const std::function<void(const wire::LoadedModule&, int protection)>& visit) {
  const auto describe = [](dl_phdr_info* info, size_t, void* visitor) {
    const NativeModule module = DescribeModule(*info);
    if (module.path == "[vdso]" || module.Contains(reinterpret_cast<uint64_t>(&CountModuleChanges)))
      return 0;
    for (const ElfW(Phdr) & segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
      const auto build_id = module.BuildIdText();
      (*static_cast<decltype(&visit)>(visitor))(
          {module.bias, module.bias + segment.p_vaddr, std::string(module.path), build_id.data()},
          PROT_READ | PROT_EXEC | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0));
      break;
    }
    return 0;
  };
  dl_iterate_phdr(describe, const_cast<void*>(static_cast<const void*>(&visit)));
}

bool AnyModuleMovesBreak(const ForkLock& /*held*/) {
  const auto moves_break = [](dl_phdr_info* info, size_t, void*) {
    const NativeModule module = DescribeModule(*info);
    if (module.Contains(reinterpret_cast<uint64_t>(gnu_get_libc_version())) ||
        module.Contains(_r_debug.r_brk) ||
        module.Contains(reinterpret_cast<uint64_t>(&CountModuleChanges))) {
      return 0;
    }
    const DynamicSection section(*info);
    bool moves = section.FindFunction("brk") != nullptr || section.FindFunction("sbrk") != nullptr;
    section.ForEachImport([&](std::string_view name, Import /*import*/) {
      moves = moves || name == "brk" || name == "sbrk" || name == "__sbrk";
    });
    return moves ? 1 : 0;
  };
  return dl_iterate_phdr(moves_break, nullptr) != 0;
}

}  // namespace tailfin::agent
