#include "common/process/hotspot/jvm_process.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tailfin::hotspot {

std::unique_ptr<JvmProcess> JvmProcess::Open(symbols::ModuleStore& store,
                                             const symbols::TargetFiles& files,
                                             std::string& problem) {
  const std::vector<symbols::Mapping> mappings = ReadMappings(files);
  const auto code = std::ranges::find_if(mappings, [](const symbols::Mapping& mapping) {
    return mapping.IsModuleCode() && mapping.path.ends_with(kJvmLibrary);
  });
  if (code == mappings.end()) return nullptr;
  if (std::ranges::any_of(mappings, [](const symbols::Mapping& mapping) {
        return mapping.path.find("/libj9vm") != std::string::npos;
      })) {
    problem = "the JVM is OpenJ9, and this Tailfin reads only HotSpot";
    return nullptr;
  }
  const auto module = store.OpenMapped(files, *code, mappings);
  const auto linked_at = module ? module->AddressOfCode(code->offset) : std::nullopt;
  const auto file = linked_at ? module->file().Reopen() : nullptr;
  const auto exports = file ? file->DynamicSymbols() : symbols::ElfFile::Symbols();
  if (!linked_at || !exports.Find("gHotSpotVMStructs")) {
    problem = fmt::format("{} is not that of a 64-bit HotSpot JVM", code->path);
    return nullptr;
  }

  std::unique_ptr<RemoteVm::State> state(new RemoteVm::State{CachedMemory(files.pid())});
  const RemoteVm vm(*state);
  const Tables<RemoteVm> tables(vm, [&](const char* name) -> Address {
    const auto variable = exports.Find(name);
    return variable ? variable->st_value + code->begin - *linked_at : 0;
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

std::optional<JavaStack> JvmProcess::WalkCaught(Address thread, const CaughtRegisters& caught,
                                                const std::string& copy,
                                                symbols::ProcessUnwinder& unwinder, bool is_still) {
  walk::Registers registers = caught.registers;
  const bool is_in_java = stacks_.IsGeneratedCode(registers.pc);
  if (!is_in_java &&
      !(unwinder.SkipToGeneratedCode(registers, copy) && stacks_.IsGeneratedCode(registers.pc))) {
    return std::nullopt;
  }
  const auto known = [](uint64_t value) { return value != walk::Registers::kUnknown ? value : 0; };
  const StackImage image{
      thread,
      is_in_java ? StackImage::Start::kInterrupted : StackImage::Start::kBelowNative,
      {{registers.pc, registers.sp, known(registers.fp)}, caught.interpreter},
      caught.registers.sp,
      copy};
  return stacks_.Walk(image, [&] { return is_still; });
}

JavaIdentity JvmProcess::Identify(Address thread, const std::string& os_name) {
  const uint64_t collector = heap_.CollectorState();
  Forget();
  heap_.Distrust(JavaHeap::IsCollecting(collector));
  const JavaIdentity identity = threads_.Identify(thread, os_name);
  return heap_.CollectorState() == collector ? identity : JavaIdentity();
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
