#include "common/process/symbols/process_unwinder.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <numeric>

#include "common/base/clock.hpp"
#include "common/process/blocked_call.hpp"
#include "common/settings/limits.hpp"
#include "common/walk/native/frame_pointer.hpp"
#include "common/walk/native/return_thunk.hpp"

namespace tailfin::symbols {
namespace {

using namespace std::chrono_literals;

// It only makes ids that differ, and orders nothing.
std::atomic<uint64_t> last_cache_id{0};

// One for each process would take 64 KiB of each of thousands that only wait.
walk::RuleCache& Rules() {
  thread_local const auto rules = std::make_unique<walk::RuleCache>();
  return *rules;
}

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

// Remembers the last words that a walk has read, and whether it has asked for one in vain.
template <class Memory>
struct TrackedStack {
  Memory memory;
  std::array<std::pair<uint64_t, uint64_t>, 8> last = {};  // Addresses, and their words.
  size_t reads = 0;
  bool has_missed = false;
  std::vector<uint64_t>* stack_pointers = nullptr;

  void NoteFrame(uint64_t sp) const {
    // A walk that takes up again does so at its last frame.
    if (stack_pointers != nullptr && (stack_pointers->empty() || stack_pointers->back() != sp))
      stack_pointers->push_back(sp);
  }
  bool Read(uint64_t address, uint64_t& word) {
    has_missed = !memory.Read(address, word);
    if (!has_missed) last[reads++ % last.size()] = {address, word};
    return !has_missed;
  }
  uint64_t Hash() const {
    uint64_t sum = 0;
    for (const auto& [address, word] : last)
      sum += (address * 0x9e3779b97f4a7c15 ^ word) * 0xff51afd7ed558ccd;
    return sum;
  }
  bool IsStillIn(pid_t thread) const {
    RemoteStack live(thread);
    return std::ranges::all_of(last, [&](const auto& read) {
      uint64_t word = 0;
      return read.first == 0 || (live.Read(read.first, word) && word == read.second);
    });
  }
};

// The path may lead to another file by now, or be that of a container which has gone.
bool IsFileOf(const Module& module, const CodeMap::Entry& entry, const TargetFiles& files) {
  const FileVersion& file = module.version();
  if (entry.mapped_at == 0 || entry.mapping.inode == 0 || file.links == 0) return true;
  const bool is_unchanged = file.changed_at <= entry.mapped_at;
  // Some file systems that stack on others give a mapping the inode of the lower file.
  if (file.inode != entry.mapping.inode) return files.was_seen() && is_unchanged;
  // A new hard link changes that time too. And the kernel lets nobody write to a running program.
  return is_unchanged || (file.links > 1 && file.modified_at <= entry.mapped_at) ||
         FileVersion::Of(files.LocateHeld("exe").get()).inode == file.inode;
}

template <class Codes>
auto* FindCode(Codes& codes, uint64_t address) {
  const auto after = std::ranges::upper_bound(codes, address, {}, &walk::LoadedCode::begin);
  return after != codes.begin() && after[-1].Contains(address) ? &after[-1] : nullptr;
}

}  // namespace

void NativeStack::CutAtGeneratedCode() {
  const auto generated = std::ranges::find_if(
      frames, [](const NativeFrame& frame) { return !frame.module && !frame.source; });
  if (generated == frames.end()) return;
  frames.erase(generated, frames.end());
  truncated = true;
}

struct ProcessUnwinder::Finder {
  std::vector<Code>& codes;
  pid_t pid;

  uint64_t RealReturn(uint64_t pc) const {
    const uint64_t address = pc - walk::ReturnThunk::kReturnOffset;
    const Code* code = address % sizeof(walk::ReturnThunk) == 0 ? FindCode(codes, pc) : nullptr;
    if (code == nullptr || !code->mapping.path.ends_with("/libtailfin.so")) return 0;
    return walk::ReturnThunk::RealReturnAt(address, [&](uint64_t place) {
      uint64_t word = 0;
      ReadProcessMemory(pid, place, sizeof word).copy(reinterpret_cast<char*>(&word), sizeof word);
      return word;
    });
  }

  const Code* Find(uint64_t address) const {
    Code* code = FindCode(codes, address);
    if (code == nullptr || !code->module) return nullptr;
    if (std::exchange(code->has_table, true)) return code;
    code->table = code->module->unwind_table();
    if (code->module->go_table() == nullptr) return code;
    code->find_other_rule = [](const walk::LoadedCode& loaded, uint64_t at) {
      return static_cast<const Code&>(loaded).module->go_table()->RuleAt(at);
    };
    return code;
  }
};

ProcessUnwinder::ProcessUnwinder(ModuleStore& store, TargetFiles files)
    : store_(store), pid_(files.pid()), files_(std::move(files)) {
  Refresh();
}

ProcessUnwinder::ProcessUnwinder(ModuleStore& store, TargetFiles files, Lazily)
    : store_(store), pid_(files.pid()), files_(std::move(files)) {}

void ProcessUnwinder::Refresh() {
  refreshed_ = Clock::now();
  met_unknown_code_ = false;
  std::vector<Mapping> mappings = ReadMappings(files_);
  if (mappings.empty()) return;
  mapping_count_ = std::ssize(mappings);
  files_.Refresh();
  std::vector<Code> codes;
  for (const Mapping& mapping : mappings) {
    if (!mapping.is_executable) continue;
    const Code* known = FindCode(code_, mapping.begin);
    codes.push_back(known != nullptr && known->mapping == mapping ? *known
                                                                  : OpenCode({mapping}, mappings));
  }
  code_ = std::move(codes);
  ++generation_;
}

void ProcessUnwinder::UseCode(const std::shared_ptr<const CodeMap>& code) {
  if (!code && (given_code_ || refreshed_ == Clock::time_point())) Refresh();
  if (std::exchange(given_code_, code) == code || !code) return;
  std::vector<Code> codes;
  std::vector<Mapping> mappings;
  bool has_new_file = false;
  for (const CodeMap::Entry& entry : code->entries()) {
    const Code* known = FindCode(code_, entry.mapping.begin);
    const bool is_known =
        known != nullptr && known->mapping == entry.mapping && known->mapped_at == entry.mapped_at;
    if (!is_known && entry.mapping.inode != 0 && !std::exchange(has_new_file, true))
      files_.Refresh();
    codes.push_back(is_known ? *known : OpenCode(entry, mappings));
  }
  code_ = std::move(codes);
  ++generation_;
}

// `all_mappings` is read only if it is empty and a module must be rebuilt from memory.
ProcessUnwinder::Code ProcessUnwinder::OpenCode(const CodeMap::Entry& entry,
                                                std::vector<Mapping>& all_mappings) {
  const Mapping& mapping = entry.mapping;
  Code code;
  code.begin = mapping.begin;
  code.end = mapping.end;
  code.mapping = mapping;
  code.mapped_at = entry.mapped_at;
  if (!mapping.IsModuleCode()) {
    RecognizeMovedCode(code, all_mappings);
    return code;
  }
  auto module = store_.OpenMapped(files_, mapping, all_mappings);
  if (!module || !IsFileOf(*module, entry, files_)) {
    module = store_.FindEarlier(files_, mapping, entry.mapped_at);
  }
  if (!module && given_code_) {
    if (all_mappings.empty()) all_mappings = ReadMappings(files_);
    const auto now = std::ranges::find_if(all_mappings, [&](const Mapping& other) {
      return other.begin == mapping.begin && other.inode == mapping.inode && other.is_deleted;
    });
    if (now != all_mappings.end()) module = store_.OpenMapped(files_, *now, all_mappings);
  }
  const auto address = module ? module->AddressOfCode(mapping.offset) : std::nullopt;
  if (!module && mapping.is_deleted) RecognizeMovedCode(code, all_mappings);
  if (!address) return code;
  code.bias = mapping.begin - *address;
  code.entry = module->entry();
  code.cache_id = ++last_cache_id;
  code.module = std::move(module);
  return code;
}

// Some programs copy their code to huge pages, and put those in the place of the file's. The
// file's other mappings stay on either side, and the bytes prove that it is the same code.
void ProcessUnwinder::RecognizeMovedCode(Code& code, std::vector<Mapping>& all_mappings) {
  // A compiler maps new code all the time, but not over a module's.
  const Code* const earlier = FindCode(code_, code.begin);
  if (code.mapping.path.starts_with('[') ||
      (!code_.empty() && (earlier == nullptr || !earlier->module)))
    return;
  if (all_mappings.empty()) all_mappings = ReadMappings(files_);
  const auto own = std::ranges::lower_bound(all_mappings, code.begin, {}, &Mapping::begin);
  const auto is_other_file = [&](const Mapping& other) {
    return other.inode != 0 && other.inode != code.mapping.inode;
  };
  const auto above = std::find_if(own, all_mappings.end(), is_other_file);
  const auto below =
      std::find_if(std::make_reverse_iterator(own), all_mappings.rend(), is_other_file);
  constexpr uint64_t kWidestGap = 4 << 20, kComparedBytes = 256;
  for (const Mapping* neighbour : {below != all_mappings.rend() ? &*below : nullptr,
                                   above != all_mappings.end() ? &*above : nullptr}) {
    if (neighbour == nullptr ||
        (code.begin - neighbour->end > kWidestGap && neighbour->begin - code.end > kWidestGap)) {
      continue;
    }
    auto module = store_.OpenMapped(files_, *neighbour, all_mappings);
    if (!module) continue;
    // Two segments may share the neighbour's first page.
    for (const GElf_Phdr& segment : module->file().segments()) {
      const uint64_t bias =
          neighbour->begin - neighbour->offset - (segment.p_vaddr - segment.p_offset);
      const auto is_same_at = [&](uint64_t place) {
        const std::string bytes = module->file().ReadLoaded(place - bias, kComparedBytes);
        return bytes.find_first_not_of('\0') != std::string::npos &&
               bytes == ReadProcessMemory(pid_, place, bytes.size());
      };
      // The pages may reach beyond the code on either side.
      if (segment.p_type != PT_LOAD ||
          !(is_same_at(std::midpoint(code.begin, code.end)) || is_same_at(code.begin)) ||
          !files_.MayInspect()) {
        continue;
      }
      code.bias = bias;
      code.entry = module->entry();
      code.cache_id = ++last_cache_id;
      code.module = std::move(module);
      return;
    }
  }
}

std::vector<ProcessUnwinder::LoadedModule> ProcessUnwinder::FindModules(
    bool (*has_path)(std::string_view path)) const {
  std::vector<LoadedModule> found;
  for (const Code& code : code_) {
    if (code.module && has_path(code.module->path())) found.push_back({code.module, code.bias});
  }
  return found;
}

bool ProcessUnwinder::IsCode(uint64_t address) const { return FindCode(code_, address) != nullptr; }

bool ProcessUnwinder::HasFile(std::string_view end_of_path) const {
  return std::ranges::any_of(
      code_, [&](const Code& code) { return code.mapping.path.ends_with(end_of_path); });
}

void ProcessUnwinder::RefreshIfStale(uint64_t pc) {
  if (given_code_) return;
  const bool is_suspect = met_unknown_code_ || FindCode(code_, pc) == nullptr;
  // Each thread adds two mappings, so listing those of a large JVM takes milliseconds.
  const int64_t patience = std::clamp<int64_t>(mapping_count_ / 250, 1, 60);
  if (Clock::now() - refreshed_ > patience * (is_suspect ? 20ms : 1000ms)) Refresh();
}

bool ProcessUnwinder::InferFramePointer(walk::Registers& registers) {
  if (registers.fp != walk::Registers::kUnknown) return false;
  std::optional<uint64_t> start;
  if (const Code* code = Finder{code_, pid_}.Find(registers.address())) {
    const auto function = code->table.FindFunction(registers.address() - code->bias);
    if (function) start = function->begin + code->bias;
  }
  const auto is_code = [&](uint64_t address) { return FindCode(code_, address) != nullptr; };
  const auto copy = [&](uint64_t address, std::span<char> room) {
    return std::string_view(
        room.data(), ReadProcessMemory(pid_, address, room.size()).copy(room.data(), room.size()));
  };
  const auto found = walk::InferFramePointer(copy, registers, start, is_code);
  registers.fp = found.value_or(registers.fp);
  return found.has_value();
}

template <class Memory>
walk::WalkEnd ProcessUnwinder::Walk(walk::Registers& registers, Memory& memory,
                                    NativeStack& stack) {
  Finder finder{code_, pid_};
  const auto visit = [&](uint64_t address, const Code* code) {
    if (code == nullptr && FindCode(code_, address) == nullptr) {
      met_unknown_code_ = true;
      if (!stack.frames.empty()) return false;  // More likely a wrong guess than a caller.
    }
    if (stack.frames.size() == settings::kMaxFrames) return false;
    stack.frames.push_back(code != nullptr ? NativeFrame{code->module, address - code->bias}
                                           : NativeFrame{nullptr, address});
    return true;
  };
  walk::WalkEnd end = WalkStack(registers, finder, memory, Rules(), visit);
  if (end == walk::WalkEnd::kLost && InferFramePointer(registers)) {
    stack.frames.pop_back();
    end = WalkStack(registers, finder, memory, Rules(), visit);
  }
  stack.truncated = end != walk::WalkEnd::kComplete;
  return end;
}

template <class Memory>
NativeStack ProcessUnwinder::Unwind(const walk::Registers& registers, Memory& memory) {
  RefreshIfStale(registers.pc);
  NativeStack stack;
  walk::Registers last = registers;
  Walk(last, memory, stack);
  return stack;
}

// A walk also ends at a return address of zero, which memory that has been put to another use often
// has. The first frame of a thread is described as such, or not at all.
bool ProcessUnwinder::IsFirstOfThread(const NativeFrame& frame) {
  using Kind = walk::UnwindRule::Kind;
  const auto code = std::ranges::find_if(code_, [&](const Code& one) {
    return frame.module && one.module == frame.module && one.Contains(frame.address + one.bias);
  });
  if (code == code_.end()) return false;
  const Kind kind = Rules().Find(*code, frame.address + code->bias).kind;
  return kind == Kind::kOutermost || kind == Kind::kMissing;
}

NativeStack ProcessUnwinder::UnwindCopy(const walk::Registers& registers, std::string_view copy,
                                        const Origin& origin) {
  RefreshIfStale(registers.pc);
  NativeStack stack;
  walk::Registers joint = registers;
  TrackedStack<CopiedStack> inner{{registers.sp, copy}};
  if (notes_stack_pointers_) inner.stack_pointers = &stack.stack_pointers;
  if (Walk(joint, inner, stack) != walk::WalkEnd::kLost || !inner.has_missed) return stack;

  // Of two readings of the outer frames, the one that is nearer in time is the likelier to be true.
  constexpr size_t kMaxDeepThreads = 64;
  if (outer_frames_.size() > kMaxDeepThreads) outer_frames_.clear();
  OuterFrames& outer = outer_frames_[origin.thread];
  const uint64_t hash = inner.Hash() + joint.sp + joint.pc * 31;
  const int64_t now = tailfin::Clock::Real().SteadyNow();
  if ((outer.joint != hash || origin.time - outer.read_at > now - origin.time) &&
      inner.IsStillIn(origin.thread)) {
    NativeStack rest;
    RemoteStack live(origin.thread);
    walk::Registers next = joint;
    const bool is_whole =
        Walk(next, live, rest) == walk::WalkEnd::kComplete && IsFirstOfThread(rest.frames.back());
    if ((is_whole || stack.frames.size() + rest.frames.size() > settings::kMaxFrames) &&
        inner.IsStillIn(origin.thread) && files_.MayInspect()) {
      outer = {hash, now, std::move(rest)};
    }
  }
  // A wild frame pointer also leads out of the copy, but it does so from well inside.
  *origin.is_deep = outer.joint == hash || joint.sp - registers.sp > copy.size() / 2;
  if (outer.joint != hash) return stack;
  stack.frames.pop_back();
  const size_t count =
      std::min(outer.stack.frames.size(), settings::kMaxFrames - stack.frames.size());
  stack.frames.insert(stack.frames.end(), outer.stack.frames.begin(),
                      outer.stack.frames.begin() + static_cast<ptrdiff_t>(count));
  stack.truncated = outer.stack.truncated || count < outer.stack.frames.size();
  return stack;
}

NativeStack ProcessUnwinder::UnwindCopy(const walk::Registers& registers, std::string_view copy) {
  CopiedStack memory{registers.sp, copy};
  return Unwind(registers, memory);
}

bool ProcessUnwinder::SkipToGeneratedCode(walk::Registers& registers, std::string_view copy) {
  RefreshIfStale(registers.pc);
  CopiedStack memory{registers.sp, copy};
  Finder finder{code_, pid_};
  size_t frames = 0;
  const auto visit = [&](uint64_t /*address*/, const Code* code) {
    return code != nullptr && ++frames < settings::kMaxFrames;
  };
  walk::WalkEnd end = WalkStack(registers, finder, memory, Rules(), visit);
  if (end == walk::WalkEnd::kLost && InferFramePointer(registers)) {
    end = WalkStack(registers, finder, memory, Rules(), visit);
  }
  return end == walk::WalkEnd::kStopped;
}

NativeStack ProcessUnwinder::UnwindInPlace(const walk::Registers& registers) {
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

NativeStack ProcessUnwinder::Describe(const std::vector<uint64_t>& addresses) const {
  NativeStack stack;
  for (const uint64_t address : addresses) {
    const Code* const code = FindCode(code_, address);
    stack.frames.push_back(code != nullptr ? NativeFrame{code->module, address - code->bias}
                                           : NativeFrame{nullptr, address});
  }
  return stack;
}

std::optional<NativeStack> ProcessUnwinder::UnwindBlocked(pid_t tid) {
  const std::optional<BlockedCall> call = ReadBlockedCall(pid_, tid);
  if (!call) return std::nullopt;
  NativeStack stack = UnwindInPlace({.pc = call->pc, .sp = call->sp});
  // A thread that woke meanwhile may have overwritten what was being read.
  if (ReadBlockedCall(pid_, tid) != call || !files_.MayInspect()) return std::nullopt;
  return stack;
}

void ProcessUnwinder::DropCaches() { outer_frames_ = {}; }

}  // namespace tailfin::symbols
