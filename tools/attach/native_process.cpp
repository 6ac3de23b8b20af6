#include "tools/attach/native_process.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>
#include <thread>

#include "format/base/error.hpp"

namespace tailfin::attach {
namespace {

using namespace std::chrono_literals;
using symbols::ElfFile;

constexpr const char* kAgentName = "libtailfin.so";

// Functions that hold, or may be about to take, a lock that dlopen or a new thread needs.
constexpr std::string_view kUnsafeFunctions[] = {
    "malloc",         "calloc",        "realloc", "free",           "memalign",
    "posix_memalign", "aligned_alloc", "fork",    "exit",           "dl_iterate_phdr",
    "get_nprocs",     "malloc_trim",   "setuid",  "pthread_create", "malloc_info"};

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
    memory_ = Descriptor(open(fmt::format("/proc/{}/maps", pid).c_str(), O_RDONLY | O_CLOEXEC));
    Descriptor program(open(fmt::format("/proc/{}/exe", pid).c_str(), O_RDONLY | O_CLOEXEC));
    if (!program) ThrowDenied(pid);
    program_ = ElfFile::Open(std::move(program));
    ReadModules();
    if (!program_ || libc_ != nullptr) return;
    if (InterpreterOf(*program_).find("ld-linux") == std::string::npos) return;
  }
}

void NativeProcess::ReadModules() {
  modules_.clear();
  libc_ = loader_ = nullptr;
  const std::vector<symbols::Mapping> mappings = symbols::ReadMappings(pid_);
  const symbols::TargetFiles files(pid_);
  for (const symbols::Mapping& mapping : mappings) {
    auto module = mapping.IsModuleCode() ? store_.OpenMapped(files, mapping, mappings) : nullptr;
    const auto address = module ? module->AddressOfCode(mapping.offset) : std::nullopt;
    if (!address) continue;
    // Of two copies of libc, as after dlmopen, the program's own was mapped first, and so higher.
    Loaded& loaded = modules_[module.get()];
    loaded.bias = mapping.begin - *address;
    if (loaded.module) continue;
    loaded.exports.Add(module->file().DynamicSymbols());
    loaded.has_malloc = loaded.exports.FindExport("malloc") != nullptr;
    loaded.is_agent = loaded.exports.FindExport("tailfin_attach") != nullptr;
    module->unwind_table();  // Now, rather than while a thread waits.
    loaded.module = std::move(module);
    if (loaded.exports.FindExport("gnu_get_libc_version") != nullptr) libc_ = &loaded;
    if (loaded.exports.FindExport("_dl_allocate_tls") != nullptr) loader_ = &loaded;
  }
}

std::optional<std::string> NativeProcess::WhyNotLoadable(const std::string& library_path) const {
  if (!program_ || program_->header().e_machine != wire::kElfMachine) {
    return "it is built for another processor";
  }
  if (std::ranges::any_of(modules_, [](const auto& entry) { return entry.first->is_go(); })) {
    return "it is a Go program";
  }
  const std::string interpreter = InterpreterOf(*program_);
  if (interpreter.find("musl") != std::string::npos) return "it uses musl";
  if (libc_ == nullptr || loader_ == nullptr) {
    return interpreter.empty() ? "it is statically linked" : "it does not use glibc";
  }
  const auto library = ElfFile::Open(library_path);
  if (!library) throw Error("cannot read the agent " + library_path + "; check the installation");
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
  throw Error(fmt::format("process {} has no room for loading code; use --outside", pid_));
}

LoadRequest NativeProcess::Plan(const std::string& library_path, const std::string& options) const {
  const auto in_libc = [&](const char* name) {
    const auto* function = libc_->exports.FindExport(name);
    if (function == nullptr) throw Error(fmt::format("the libc of {} has no {}", pid_, name));
    return libc_->bias + function->address;
  };
  // An agent from any install answers to its soname, and a process must not have two.
  const bool has_agent =
      std::ranges::any_of(modules_, [](const auto& entry) { return entry.second.is_agent; });
  return {.stub = FindRoomForStub(),
          .errno_location = in_libc("__errno_location"),
          .dlopen = in_libc("dlopen"),
          .dlsym = in_libc("dlsym"),
          .dlerror = in_libc("dlerror"),
          .library = has_agent ? kAgentName : library_path,
          .options = options};
}

// The descriptor is tied to the address space that the process had when it was opened.
bool NativeProcess::IsStillMapped() const {
  char first = 0;
  return pread(memory_.get(), &first, 1, 0) == 1;
}

bool NativeProcess::IsUnsafeCaller(const symbols::NativeFrame& frame) const {
  const auto found = modules_.find(frame.module.get());
  if (found == modules_.end()) return false;
  const Loaded& loaded = found->second;
  if (&loaded == loader_ || loaded.is_agent) return true;
  if (!loaded.has_malloc) return false;
  // A signal handler may have interrupted anything.
  const auto description = frame.module->unwind_table().FindFunction(frame.address);
  if (description && description->is_signal_frame) return true;
  const auto* function = loaded.exports.Find(frame.address);
  return function != nullptr && std::ranges::count(kUnsafeFunctions, function->name) != 0;
}

bool NativeProcess::IsSafePoint(const StopPoint& point, const symbols::NativeStack& stack) const {
  const auto is_allocator = [&](const symbols::NativeFrame& frame) {
    const auto found = modules_.find(frame.module.get());
    return found != modules_.end() && found->second.has_malloc;
  };
  const auto& frames = stack.frames;
  if (std::ranges::any_of(frames, [&](const auto& frame) { return IsUnsafeCaller(frame); })) {
    return false;
  }
  if (point.in_harmless_call) return true;
  // An allocator's inner functions have no names, so none of its module's code may be running. That
  // covers libc too, except for a system call that the program made itself, and the thread's start.
  const symbols::Module* const libc = libc_->module.get();
  size_t first = point.in_system_call && frames.front().module.get() == libc ? 1 : 0;
  if (frames.front().module && frames.front().module->path() == "[vdso]") first = 1;
  if (first == frames.size() || is_allocator(frames[first])) return false;
  return std::ranges::none_of(frames, [&](const symbols::NativeFrame& frame) {
    return frame.module.get() != libc && is_allocator(frame);
  });
}

}  // namespace tailfin::attach
