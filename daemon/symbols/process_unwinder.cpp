#include "daemon/symbols/process_unwinder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "daemon/symbols/frame_pointer.hpp"
#include "format/wire/records.hpp"
#include "format/wire/return_thunk.hpp"

namespace tailfin::symbols {
namespace {

using namespace std::chrono_literals;

struct CopiedStack {
  uint64_t begin = 0;
  std::string_view bytes;

  bool Read(uint64_t address, uint64_t& word) const {
    const uint64_t offset = address - begin;
    if (bytes.size() < sizeof word || offset > bytes.size() - sizeof word) return false;
    std::memcpy(&word, &bytes[offset], sizeof word);
    return true;
  }
};

class RemoteStack {
 public:
  explicit RemoteStack(pid_t pid) : pid_(pid) {}

  bool Read(uint64_t address, uint64_t& word) {
    if (CopiedStack{begin_, window_}.Read(address, word)) return true;
    // A frame's saved registers lie just below its return address, which is read first.
    begin_ = std::max(address - kBehind, address & ~uint64_t{4095});
    window_ = ReadProcessMemory(pid_, begin_, kWindow);
    return CopiedStack{begin_, window_}.Read(address, word);
  }

 private:
  static constexpr size_t kBehind = 128;
  static constexpr size_t kWindow = 8192;

  pid_t pid_;
  uint64_t begin_ = 0;
  std::string window_;
};

template <class Codes>
auto* FindCode(Codes& codes, uint64_t address) {
  const auto after = std::ranges::upper_bound(codes, address, {}, &wire::LoadedCode::begin);
  return after != codes.begin() && after[-1].Contains(address) ? &after[-1] : nullptr;
}

}  // namespace

struct ProcessUnwinder::Finder {
  std::vector<Code>& codes;
  pid_t pid;

  uint64_t RealReturn(uint64_t pc) const {
    const uint64_t address = pc - wire::ReturnThunk::kReturnOffset;
    const Code* code = address % sizeof(wire::ReturnThunk) == 0 ? FindCode(codes, pc) : nullptr;
    if (code == nullptr || !code->mapping.path.ends_with("/libtailfin.so")) return 0;
    return wire::ReturnThunk::RealReturnAt(address, [&](uint64_t place) {
      uint64_t word = 0;
      ReadProcessMemory(pid, place, sizeof word).copy(reinterpret_cast<char*>(&word), sizeof word);
      return word;
    });
  }

  const Code* Find(uint64_t address) const {
    Code* code = FindCode(codes, address);
    if (code == nullptr || !code->module) return nullptr;
    if (!std::exchange(code->has_table, true)) code->table = code->module->unwind_table();
    return code;
  }
};

ProcessUnwinder::ProcessUnwinder(ModuleStore& store, TargetFiles files)
    : store_(store), pid_(files.pid()), files_(std::move(files)) {
  Refresh();
}

void ProcessUnwinder::Refresh() {
  refreshed_ = Clock::now();
  met_unknown_code_ = false;
  const std::vector<Mapping> mappings = ReadMappings(files_);
  if (mappings.empty()) return;
  files_.Refresh();
  std::vector<Code> codes;
  for (const Mapping& mapping : mappings) {
    if (!mapping.is_executable) continue;
    const Code* known = FindCode(code_, mapping.begin);
    if (known != nullptr && known->mapping == mapping) {
      codes.push_back(*known);
      continue;
    }
    Code& code = codes.emplace_back();
    code.begin = mapping.begin;
    code.end = mapping.end;
    code.mapping = mapping;
    auto module = mapping.IsModuleCode() ? store_.OpenMapped(files_, mapping, mappings) : nullptr;
    const auto address = module ? module->AddressOfCode(mapping.offset) : std::nullopt;
    if (!address) continue;
    code.bias = mapping.begin - *address;
    code.entry = module->entry();
    code.cache_id = ++last_cache_id_;
    code.module = std::move(module);
  }
  code_ = std::move(codes);
}

void ProcessUnwinder::RefreshIfStale(uint64_t pc) {
  const bool is_suspect = met_unknown_code_ || FindCode(code_, pc) == nullptr;
  if (Clock::now() - refreshed_ > (is_suspect ? 20ms : 1000ms)) Refresh();
}

bool ProcessUnwinder::InferFramePointer(wire::Registers& registers) {
  if (registers.fp != wire::Registers::kUnknown) return false;
  std::optional<uint64_t> start;
  if (const Code* code = Finder{code_, pid_}.Find(registers.address())) {
    const auto function = code->table.FindFunction(registers.address() - code->bias);
    if (function) start = function->begin + code->bias;
  }
  const auto is_code = [&](uint64_t address) { return FindCode(code_, address) != nullptr; };
  const auto found = symbols::InferFramePointer(pid_, registers, start, is_code);
  registers.fp = found.value_or(registers.fp);
  return found.has_value();
}

template <class Memory>
NativeStack ProcessUnwinder::Unwind(const wire::Registers& registers, Memory& memory) {
  RefreshIfStale(registers.pc);
  NativeStack stack;
  Finder finder{code_, pid_};
  const auto visit = [&](uint64_t address, const Code* code) {
    if (code == nullptr && FindCode(code_, address) == nullptr) {
      met_unknown_code_ = true;
      if (!stack.frames.empty()) return false;  // More likely a wrong guess than a caller.
    }
    if (stack.frames.size() == wire::kMaxFrames) return false;
    stack.frames.push_back(code != nullptr ? NativeFrame{code->module, address - code->bias}
                                           : NativeFrame{nullptr, address});
    return true;
  };
  wire::Registers last = registers;
  wire::WalkEnd end = WalkStack(last, finder, memory, *rules_, visit);
  if (end == wire::WalkEnd::kLost && InferFramePointer(last)) {
    stack.frames.pop_back();
    end = WalkStack(last, finder, memory, *rules_, visit);
  }
  stack.truncated = end != wire::WalkEnd::kComplete;
  return stack;
}

NativeStack ProcessUnwinder::UnwindCopy(const wire::Registers& registers, std::string_view copy) {
  CopiedStack memory{registers.sp, copy};
  return Unwind(registers, memory);
}

NativeStack ProcessUnwinder::UnwindInPlace(const wire::Registers& registers) {
  RemoteStack memory(pid_);
  return Unwind(registers, memory);
}

NativeStack ProcessUnwinder::Locate(const std::vector<uint64_t>& chain) const {
  NativeStack stack;
  for (const uint64_t pc : chain) {
    const uint64_t address = pc - (stack.frames.empty() ? 0 : 1);
    const Code* const code = FindCode(code_, address);
    stack.truncated = code == nullptr && pc != 0;
    if (code == nullptr) break;
    stack.frames.push_back({code->module, address - code->bias});
  }
  return stack;
}

std::optional<NativeStack> ProcessUnwinder::UnwindBlocked(pid_t tid) {
  // "running", or the call and its arguments followed by the stack pointer and the pc.
  const std::string path = fmt::format("/proc/{}/task/{}/syscall", pid_, tid);
  const std::string line = ReadWholeFile(path).value_or("");
  const size_t at = line.rfind(' ', line.rfind(' ') - 1);
  wire::Registers registers;
  if (at == std::string::npos ||
      sscanf(&line[at], "%" SCNx64 " %" SCNx64, &registers.sp, &registers.pc) != 2 ||
      registers.pc == 0) {
    return std::nullopt;
  }
  NativeStack stack = UnwindInPlace(registers);
  // A thread that woke meanwhile may have overwritten what was being read.
  if (ReadWholeFile(path) != line || !files_.MayInspect()) return std::nullopt;
  return stack;
}

}  // namespace tailfin::symbols
