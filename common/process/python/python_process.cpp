#include "common/process/python/python_process.hpp"

#include <fmt/core.h>
#include <sys/syscall.h>

#include "common/process/procfs.hpp"

namespace tailfin::python {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostStates = 1 << 16;
constexpr size_t kSizeOfGil = 208;
// Where the C library keeps the kernel's id of a thread, behind its pthread_t.
#ifdef __x86_64__
constexpr uint64_t kIdInGlibcThread = 720, kIdInMuslThread = 48;
#else
constexpr uint64_t kIdInGlibcThread = 208, kIdInMuslThread = 32;
#endif

struct Version {
  int major = 3, minor = 0;
  bool is_release = true;  // The layout is fixed from the first release candidate on.
};

// `Py_Version` came with 3.11, and each of the two functions with the version that it gives.
Version FindVersion(const symbols::ElfFile& file, const symbols::ElfFile::Symbols& exports) {
  if (const auto symbol = exports.Find("Py_Version")) {
    const auto number = ValueAt<uint32_t>(file.ReadLoaded(symbol->st_value, 4), 0);
    return {static_cast<int>(number >> 24), static_cast<int>(number >> 16 & 0xff),
            (number >> 4 & 15) >= 0xc};
  }
  return {3, exports.Find("PyErr_SetInterruptEx") ? 10 : exports.Find("PyFrame_GetCode") ? 9 : 0};
}

std::string_view FileName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

bool IsInterpreterFile(std::string_view path) {
  return FileName(path).starts_with("python") || FileName(path).starts_with("libpython");
}

std::unique_ptr<PythonProcess> PythonProcess::Open(const symbols::ProcessUnwinder& unwinder,
                                                   pid_t pid, std::string& problem) {
  for (const auto& [module, bias] : unwinder.FindModules(IsInterpreterFile)) {
    const auto file = module->file().Reopen();
    const auto exports = file ? file->DynamicSymbols() : symbols::ElfFile::Symbols();
    // A program that is linked with libpython only refers to these.
    if (!exports.Find("Py_Initialize")) continue;
    const auto runtime = exports.Find("_PyRuntime");
    const auto loop = exports.Find("_PyEval_EvalFrameDefault");
    const Version version = FindVersion(*file, exports);
    std::optional<Layout> layout;
    if (runtime && loop && version.major == 3 && version.is_release && !file->is_32_bit()) {
      // The file has the table too, and has it before the interpreter has started.
      layout = ReadLayout(version.minor, file->ReadLoaded(runtime->st_value, kDebugOffsetsSize));
    }
    if (!runtime || !loop || !layout) {
      problem = fmt::format(
          "this Tailfin knows the memory of the 64-bit releases of CPython 3.{} to 3.{}, and {} is "
          "another",
          kOldestMinor, kNewestMinor, module->path());
      return nullptr;
    }
    const auto is_musl = [](std::string_view path) {
      return FileName(path).starts_with("ld-musl");
    };
    return std::unique_ptr<PythonProcess>(new PythonProcess(
        pid, *layout, runtime->st_value + bias, {module, loop->st_value, loop->st_size},
        !unwinder.FindModules(is_musl).empty()));
  }
  return nullptr;
}

PythonProcess::PythonProcess(pid_t pid, const Layout& layout, Address runtime,
                             Interpreter interpreter, bool has_musl)
    : objects_(pid, layout),
      runtime_(runtime),
      interpreter_(std::move(interpreter)),
      has_musl_(has_musl),
      main_thread_(ProcessStatus::Read(pid).InnerId().value_or(pid)) {}

// A thread has a state in each interpreter that it has used. One that has frames is preferred.
void PythonProcess::ListThreads() {
  const Layout& layout = objects_.layout();
  std::unordered_map<pid_t, Thread> known = std::exchange(threads_, {});
  size_t left = kMostStates;
  for (Address interpreter = objects_.Word(runtime_ + layout.runtime.first_interpreter);
       interpreter != 0 && left != 0;
       interpreter = objects_.Word(interpreter + layout.interpreter.next)) {
    --left;
    const Address gil = layout.minor <= 11 ? runtime_ + layout.runtime.gil
                                           : objects_.Word(interpreter + layout.interpreter.gil);
    for (Address state = objects_.Word(interpreter + layout.interpreter.first_thread), next = 0;
         state != 0 && left != 0; state = next, --left) {
      const std::string fields =
          objects_.Read(state, std::max(layout.thread.id, layout.thread.frame) + sizeof state);
      next = ValueAt(fields, layout.thread.next);
      const uint64_t id_in_state = ValueAt(fields, layout.thread.id);
      // From 3.11 on the pthread_t lies just before the kernel's id. A program that forks without
      // telling Python, as uWSGI does, leaves the parent's id there, and only libc corrects its
      // own.
      const Address in_libc =
          layout.minor >= 11 ? ValueAt(fields, layout.thread.id - sizeof state) : id_in_state;
      auto id = static_cast<pid_t>(
          objects_.Word(in_libc + (has_musl_ ? kIdInMuslThread : kIdInGlibcThread)));
      if (layout.minor >= 11 && id != main_thread_) id = static_cast<pid_t>(id_in_state);
      Address top = ValueAt(fields, layout.thread.frame);
      if (threads_.contains(id) && layout.thread.frame_in_record)
        top = objects_.Word(top + *layout.thread.frame_in_record);
      if (threads_.contains(id) && top == 0) continue;
      Thread& thread = threads_[id] = std::move(known[id]);
      if (!thread.frames || thread.frames->thread_state() != state)
        thread = {std::make_unique<FrameReader>(objects_, state)};
      thread.id_in_state = id_in_state;
      thread.gil = gil;
      thread.is_main = id == main_thread_;
    }
  }
}

Stack PythonProcess::ReadStack(pid_t thread) {
  const auto read = [&]() -> Stack {
    const auto found = threads_.find(thread);
    if (found == threads_.end()) return {};
    Stack stack = found->second.frames->Read(codes_);
    // The state may have been freed, and be another thread's by now.
    return found->second.frames->last_id() == found->second.id_in_state ? stack : Stack();
  };
  if (Stack stack = read(); !stack.frames.empty() || stack.is_torn) return stack;
  // The threads of a native library never get a state, and must not cost a listing each time.
  const auto patience = 5ms + threads_.size() * 200us;
  if (sought_at_.size() == kMostStates) sought_at_.clear();
  const auto [sought, is_new] = sought_at_.try_emplace(thread);
  if (!is_new && Clock::now() - sought->second < patience) return {};
  sought->second = Clock::now();
  ListThreads();
  return read();
}

std::string PythonProcess::NameOf(pid_t id) {
  const auto found = threads_.find(id);
  if (found == threads_.end()) return "";
  Thread& thread = found->second;
  if (!thread.name.empty() && Clock::now() - thread.named_at < 1s) return thread.name;
  thread.named_at = Clock::now();
  const Address object = thread.frames->FindThreadObject();
  std::string name = object != 0      ? objects_.Text(objects_.Attribute(object, "_name"))
                     : thread.is_main ? "MainThread"
                                      : "";
  if (!name.empty()) thread.name = std::move(name);
  return thread.name;
}

Address PythonProcess::HolderOf(Address gil) const {
  const std::string fields = objects_.Read(gil + (objects_.layout().is_free_threaded ? 16 : 8), 12);
  const bool is_locked = ValueAt<int32_t>(fields, sizeof gil) > 0;
  return is_locked ? ValueAt(fields, 0) : 0;
}

bool PythonProcess::HoldsGil(pid_t thread) const {
  const auto found = threads_.find(thread);
  return found != threads_.end() &&
         HolderOf(found->second.gil) == found->second.frames->thread_state();
}

// A thread waits on a condition variable that lies within the GIL.
std::optional<pid_t> PythonProcess::FindGilWait(const BlockedCall& call) const {
  const auto waiter = std::ranges::find_if(threads_, [&](const auto& entry) {
    return call.number == SYS_futex && call.arguments[0] - entry.second.gil < kSizeOfGil;
  });
  if (waiter == threads_.end()) return std::nullopt;
  const Address holder = HolderOf(waiter->second.gil);
  const auto found = std::ranges::find_if(
      threads_, [&](const auto& entry) { return entry.second.frames->thread_state() == holder; });
  return found != threads_.end() ? found->first : 0;
}

}  // namespace tailfin::python
