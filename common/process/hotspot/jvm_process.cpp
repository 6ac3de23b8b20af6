#include "common/process/hotspot/jvm_process.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace tailfin::hotspot {
namespace {

// As the module's own symbol table counts; 0 if there is none of that name.
Address FindVariable(const symbols::ElfFile::Symbols& exports, std::string_view name) {
  for (size_t at = 0; at + sizeof(GElf_Sym) <= exports.entries.size(); at += sizeof(GElf_Sym)) {
    GElf_Sym symbol;
    std::memcpy(&symbol, &exports.entries[at], sizeof symbol);
    if (symbol.st_name < exports.names.size() && name == &exports.names[symbol.st_name]) {
      return symbol.st_value;
    }
  }
  return 0;
}

}  // namespace

std::unique_ptr<JvmProcess> JvmProcess::Open(symbols::ModuleStore& store,
                                             const symbols::TargetFiles& files,
                                             std::string& problem) {
  const std::vector<symbols::Mapping> mappings = ReadMappings(files);
  const auto code = std::ranges::find_if(mappings, [](const symbols::Mapping& mapping) {
    return mapping.IsModuleCode() && mapping.path.ends_with(kJvmLibrary);
  });
  if (code == mappings.end()) return nullptr;
  const auto module = store.OpenMapped(files, *code, mappings);
  const auto linked_at = module ? module->AddressOfCode(code->offset) : std::nullopt;
  const auto file = linked_at ? module->file().Reopen() : nullptr;
  const auto exports = file ? file->DynamicSymbols() : symbols::ElfFile::Symbols();
  if (!linked_at || FindVariable(exports, "gHotSpotVMStructs") == 0) {
    problem = fmt::format("{} is not that of a 64-bit HotSpot JVM", code->path);
    return nullptr;
  }

  std::unique_ptr<RemoteVm::State> state(new RemoteVm::State{CachedMemory(files.pid())});
  const RemoteVm vm(*state);
  const Tables<RemoteVm> tables(vm, [&](const char* name) -> Address {
    const Address variable = FindVariable(exports, name);
    return variable != 0 ? variable + code->begin - *linked_at : 0;
  });
  if (!ThreadReader::HasThreads(vm, tables)) return nullptr;
  state->layout = ReadLayout(vm, tables);
  if (!vm->is_known) {
    problem =
        fmt::format("this Tailfin knows the memory of JDK 8 to {}, and not that of this JDK {}",
                    kNewestKnownJdk, vm->version);
    return nullptr;
  }
  return std::unique_ptr<JvmProcess>(new JvmProcess(std::move(state), tables));
}

JvmProcess::JvmProcess(std::unique_ptr<RemoteVm::State> state, const Tables<RemoteVm>& tables)
    : state_(std::move(state)),
      heap_(RemoteVm(*state_), tables),
      threads_(RemoteVm(*state_), tables, heap_),
      stacks_(RemoteVm(*state_), heap_) {}

Address JvmProcess::FindThread(pid_t inner_id) {
  const auto find = [&]() -> Address {
    const auto listed = list_.find(inner_id);
    // A native thread may have left the JVM, and come back as another JavaThread.
    return listed != list_.end() && threads_.OsIdOf(listed->second) == inner_id ? listed->second
                                                                                : 0;
  };
  if (const Address thread = find()) return thread;
  if (strangers_.contains(inner_id)) return 0;
  if (std::exchange(is_list_old_, false)) {
    Forget();
    list_ = threads_.List();
  }
  constexpr size_t kMostStrangers = 1 << 16;
  if (strangers_.size() == kMostStrangers) strangers_.clear();
  const Address thread = find();
  if (thread == 0) strangers_.insert(inner_id);
  return thread;
}

std::string JvmProcess::NameOwner(const JavaThreadFacts& waiter) {
  // Each thread has pages of its own, and the cache holds only so many.
  constexpr size_t kMostThreadsRead = 2048;
  const OwnerMark& mark = waiter.owner;
  if (!mark.is_monitor) return mark.thread.name;
  size_t read = 0;
  for (const auto& [id, thread] : list_) {
    if (++read > kMostThreadsRead) break;
    if (thread == waiter.address || !threads_.DescribeMarks(thread).IsNamedBy(mark)) continue;
    const JavaThreadFacts owner = threads_.Describe(thread, "");
    return owner.mounted.id != 0 ? owner.mounted.name : owner.platform.name;
  }
  return mark.thread.name;
}

void JvmProcess::Forget() {
  state_->memory.Forget();
  stacks_.Forget();
}

}  // namespace tailfin::hotspot
