#include "tools/attach/native_process.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>
#include <thread>

#include "common/base/error.hpp"
#include "common/process/procfs.hpp"
#include "common/settings/pattern.hpp"

namespace tailfin::attach {
namespace {

using namespace std::chrono_literals;
using symbols::ElfFile;

constexpr const char* kAgentName = "libtailfin.so";

// Before glibc 2.34 these were libraries of their own.
constexpr std::string_view kPartsOfOldLibc = "libpthread.so*,libpthread-2*,libdl.so*,libdl-2*";

// Functions that hold, or may be about to take, a lock that dlopen or a new thread needs.
constexpr std::string_view kUnsafeFunctions[] = {
    "malloc",         "calloc",        "realloc", "free",           "memalign",
    "posix_memalign", "aligned_alloc", "fork",    "exit",           "dl_iterate_phdr",
    "get_nprocs",     "malloc_trim",   "setuid",  "pthread_create", "malloc_info"};

// Each takes over the address space, signals or threads in ways that the agent would upset.
constexpr std::pair<const char*, const char*> kSanitizers[] = {
    {"__asan_init", "AddressSanitizer"},
    {"__hwasan_init", "HWAddressSanitizer"},
    {"__msan_init", "MemorySanitizer"},
    {"__tsan_init", "ThreadSanitizer"},
    {"__lsan_init", "LeakSanitizer"}};

std::string InterpreterOf(const ElfFile& program) {
  const auto segment = program.FindSegment(PT_INTERP);
  return segment ? program.Read(segment->p_offset, segment->p_filesz) : "";
}

// The versions that a library needs and those that libc has are among their dynamic strings.
std::optional<std::string> MissingVersion(const ElfFile& library, const ElfFile& libc) {
  const std::string offered = libc.DynamicSymbols().names;
  std::istringstream needed(library.DynamicSymbols().names);
  std::optional<std::string> newest;
  for (std::string name; std::getline(needed, name, '\0');) {
    if (name.starts_with("GLIBC_2") && offered.find(name + '\0') == std::string::npos &&
        (!newest || strverscmp(name.c_str(), newest->c_str()) > 0)) {
      newest = name;
    }
  }
  return newest;
}

}  // namespace

NativeProcess::NativeProcess(pid_t pid) : pid_(pid) {
  // A program that has only just started has not mapped its libraries yet.
  for (int tries = 0; tries < 200; ++tries, std::this_thread::sleep_for(10ms)) {
    const pid_t thread = LivingThread(pid);
    memory_ = Descriptor(open(fmt::format("/proc/{}/maps", thread).c_str(), O_RDONLY | O_CLOEXEC));
    Descriptor program(open(fmt::format("/proc/{}/exe", thread).c_str(), O_RDONLY | O_CLOEXEC));
    if (!program) ThrowDenied(pid);
    program_ = ElfFile::Open(std::move(program));
    ReadModules();
    if (!program_ || libc_ != nullptr) return;
    if (InterpreterOf(*program_).find("ld-linux") == std::string::npos) return;
  }
}

void NativeProcess::ReadModules() {
  modules_.clear();
  libc_ = loader_ = agent_ = nullptr;
  const pid_t thread = LivingThread(pid_);
  const std::vector<symbols::Mapping> mappings = symbols::ReadMappings(thread);
  const symbols::TargetFiles files(thread);
  for (const symbols::Mapping& mapping : mappings) {
    auto module = mapping.IsModuleCode() ? store_.OpenMapped(files, mapping, mappings) : nullptr;
    const auto address = module ? module->AddressOfCode(mapping.offset) : std::nullopt;
    if (!address) continue;
    // Of two copies of libc, as after dlmopen, the program's own was mapped first, and so higher.
    Loaded& loaded = modules_[module.get()];
    loaded.bias = mapping.begin - *address;
    if (loaded.module) continue;
    loaded.exports.Add(module->file().DynamicSymbols());
    loaded.is_of_libc =
        loaded.exports.FindExport("gnu_get_libc_version") != nullptr ||
        settings::MatchesPattern(kPartsOfOldLibc, mapping.path.substr(mapping.path.rfind('/') + 1));
    loaded.has_malloc = loaded.is_of_libc || loaded.exports.FindExport("malloc") != nullptr;
    if (loaded.exports.FindExport("tailfin_attach") != nullptr) agent_ = &loaded;
    module->unwind_table();  // Now, rather than while a thread waits.
    loaded.module = std::move(module);
    if (loaded.exports.FindExport("gnu_get_libc_version") != nullptr) libc_ = &loaded;
    if (loaded.exports.FindExport("_dl_allocate_tls") != nullptr) loader_ = &loaded;
  }
}

// The tool that checks the program as it runs, if there is one.
std::optional<std::string> NativeProcess::FindChecker() const {
  for (const auto& [module, loaded] : modules_) {
    if (module->path().find("/vgpreload_core-") != std::string::npos) return "valgrind";
    for (const auto& [function, name] : kSanitizers) {
      if (loaded.exports.FindExport(function) != nullptr) return name;
    }
  }
  // GCC exports nothing of a runtime that it links statically. It still has these messages.
  if (const auto constants = program_->FindSection(".rodata");
      constants && program_->FindSection(".preinit_array")) {
    const std::string text = program_->Read(constants->sh_offset, constants->sh_size);
    if (text.find("Sanitizer CHECK failed") != std::string::npos ||
        text.find("sanitizer_common") != std::string::npos) {
      return "a sanitizer";
    }
  }
  return std::nullopt;
}

bool NativeProcess::CanLeave() const {
  return libc_ != nullptr && loader_ != nullptr && agent_ != nullptr &&
         agent_->exports.FindExport(kLeaveFunction) != nullptr;
}

std::optional<std::string> NativeProcess::FindEarlierAgent() const {
  if (agent_ == nullptr || CanLeave()) return std::nullopt;
  return "it has the agent of an earlier release; restart it for more than samples";
}

std::optional<std::string> NativeProcess::WhyNotLoadable(const std::string& library_path) const {
  if (!program_ || program_->header().e_machine != walk::kElfMachine) {
    return "it is built for another processor";
  }
  if (std::ranges::any_of(modules_, [](const auto& entry) { return entry.first->is_go(); })) {
    return "it is a Go program";
  }
  if (const auto checker = FindChecker()) return "it runs under " + *checker;
  const std::string interpreter = InterpreterOf(*program_);
  if (interpreter.find("musl") != std::string::npos) return "it uses musl";
  if (libc_ == nullptr || loader_ == nullptr) {
    return interpreter.empty() ? "it is statically linked" : "it does not use glibc";
  }
  const auto library = ElfFile::Open(library_path);
  if (!library) throw Error("cannot read the agent " + library_path + "; check the installation");
  if (auto reason = FindEarlierAgent()) return reason;
  if (const auto version = MissingVersion(*library, libc_->module->file())) {
    return fmt::format("its glibc is older than the agent's, and lacks {}", *version);
  }
  return std::nullopt;
}

// The end of the last page of a module's code is executable and holds nothing.
uint64_t NativeProcess::FindRoomForStub() const {
  std::vector<const Loaded*> candidates = {libc_, loader_};
  for (const auto& [module, loaded] : modules_) candidates.push_back(&loaded);
  for (const Loaded* loaded : candidates) {
    if (loaded->module->path() == "[vdso]") continue;
    for (const GElf_Phdr& segment : loaded->module->file().segments()) {
      const uint64_t end = loaded->bias + segment.p_vaddr + segment.p_memsz;
      const uint64_t room = -end % getpagesize();
      if (segment.p_type == PT_LOAD && segment.p_flags == (PF_R | PF_X) && room >= StubSize()) {
        return end + room - StubSize();
      }
    }
  }
  throw NoSafePoint(fmt::format("process {} has no room for loading code", pid_));
}

LoadRequest NativeProcess::Plan(const std::string& library_path, const std::string& options) const {
  const auto in_libc = [&](const char* name) -> uint64_t {
    if (const auto* function = libc_->exports.FindExport(name))
      return libc_->bias + function->address;
    for (const auto& [module, loaded] : modules_) {
      const auto* function = loaded.is_of_libc ? loaded.exports.FindExport(name) : nullptr;
      if (function != nullptr) return loaded.bias + function->address;
    }
    return 0;
  };
  // A process with an old glibc may lack libdl. libc then has two functions for its own use.
  const bool has_libdl = in_libc("dlopen") != 0;
  if (!has_libdl && in_libc("__libc_dlopen_mode") == 0)
    throw Error(fmt::format("the libc of {} has no dlopen", pid_));
  // An agent from any install answers to its soname, and a process must not have two.
  return {.stub = FindRoomForStub(),
          .errno_location = in_libc("__errno_location"),
          .dlopen = in_libc(has_libdl ? "dlopen" : "__libc_dlopen_mode"),
          .dlsym = in_libc(has_libdl ? "dlsym" : "__libc_dlsym"),
          .dlerror = in_libc("dlerror"),
          .library = agent_ != nullptr ? kAgentName : library_path,
          .options = options};
}

// The descriptor is tied to the address space that the process had when it was opened.
bool NativeProcess::IsStillMapped() const {
  char first = 0;
  return pread(memory_.get(), &first, 1, 0) == 1;
}

const NativeProcess::Loaded* NativeProcess::Find(const symbols::NativeFrame& frame) const {
  const auto found = modules_.find(frame.module.get());
  return found == modules_.end() ? nullptr : &found->second;
}

bool NativeProcess::IsOfLibc(const symbols::NativeFrame& frame) const {
  const Loaded* const loaded = Find(frame);
  return loaded != nullptr && loaded->is_of_libc;
}

bool NativeProcess::HasSignalFrame(const symbols::NativeStack& stack) const {
  return std::ranges::any_of(stack.frames, [&](const symbols::NativeFrame& frame) {
    if (Find(frame) == nullptr) return false;
    const auto description = frame.module->unwind_table().FindFunction(frame.address);
    // On aarch64 a handler returns into the vDSO, which describes none of its code.
    return description ? description->is_signal_frame
                       : frame.module->path() == "[vdso]" && &frame != stack.frames.data() &&
                             frame.module != (&frame)[-1].module;
  });
}

bool NativeProcess::IsUnsafeCaller(const symbols::NativeFrame& frame) const {
  const Loaded* const loaded = Find(frame);
  if (loaded == loader_) return true;
  if (loaded == nullptr || !loaded->has_malloc) return false;
  const auto* function = loaded->exports.Find(frame.address);
  return function != nullptr && std::ranges::count(kUnsafeFunctions, function->name) != 0;
}

// The agent may hold a lock of its own while it is on the stack, except in two places where a
// thread can stay for all its life: below the thread's start function, and in a hook that has
// passed its call on to libc.
bool NativeProcess::IsAgentAtWork(const StopPoint& point, const symbols::NativeStack& stack) const {
  if (agent_ == nullptr) return false;
  const auto& frames = stack.frames;
  const auto is_agent = [&](const symbols::NativeFrame& frame) { return Find(frame) == agent_; };
  const auto is_libc = [&](const symbols::NativeFrame& frame) { return IsOfLibc(frame); };
  for (auto inner = std::ranges::find_if(frames, is_agent); inner != frames.end();) {
    const auto caller = std::find_if_not(inner, frames.end(), is_agent);
    const bool starts_thread = !stack.truncated && std::all_of(caller, frames.end(), is_libc) &&
                               !std::all_of(frames.begin(), inner, is_libc);
    const auto* const hook = agent_->exports.Find(caller[-1].address);
    const Loaded* const callee =
        inner != frames.begin() && is_libc(inner[-1]) ? Find(inner[-1]) : libc_;
    const auto* const hooked = hook != nullptr ? callee->exports.FindExport(hook->name) : nullptr;
    const bool passes_on =
        hooked != nullptr &&
        (inner == frames.begin()
             ? point.in_harmless_call && hook->name == "syscall"
             : is_libc(inner[-1]) && inner[-1].address - hooked->address < hooked->size);
    if (!starts_thread && !passes_on) return true;
    inner = std::find_if(caller, frames.end(), is_agent);
  }
  return false;
}

bool NativeProcess::IsSafePoint(const StopPoint& point, const symbols::NativeStack& stack) const {
  const auto is_allocator = [&](const symbols::NativeFrame& frame) {
    const Loaded* const loaded = Find(frame);
    return loaded != nullptr && loaded->has_malloc;
  };
  const auto& frames = stack.frames;
  // A signal handler may have interrupted anything.
  if (point.is_too_early || HasSignalFrame(stack) || IsAgentAtWork(point, stack) ||
      std::ranges::any_of(frames, [&](const auto& frame) { return IsUnsafeCaller(frame); })) {
    return false;
  }
  if (point.in_harmless_call) return true;
  // An allocator's inner functions have no names, so none of its module's code may be running. That
  // covers libc too, except for a system call that the program made itself, and the thread's start.
  size_t first = point.in_system_call && IsOfLibc(frames.front()) ? 1 : 0;
  if (frames.front().module && frames.front().module->path() == "[vdso]") first = 1;
  if (first == frames.size() || is_allocator(frames[first])) return false;
  return std::ranges::none_of(frames, [&](const symbols::NativeFrame& frame) {
    return !IsOfLibc(frame) && is_allocator(frame);
  });
}

}  // namespace tailfin::attach
