#include "agent/jvm/vm/archived_class_files.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/stat.h>

#include <cerrno>
#include <charconv>
#include <cstring>
#include <map>
#include <mutex>
#include <span>

#include "agent/core/agent.hpp"
#include "agent/jvm/vm/fault_guard.hpp"
#include "agent/jvm/vm/java_threads.hpp"
#include "agent/jvm/vm/java_walker.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/perf_counters.hpp"
#include "agent/jvm/vm/vm_structs.hpp"
#include "common/settings/units.hpp"
#include "format/wire/clock.hpp"
#include "format/wire/link.hpp"

namespace tailfin::jvm {
namespace {

// The start of libzip's jzfile.
struct Zip {
  const char* path;
};
using FindFunction = void* (*)(Zip* zip, const char* name, jint* size, jint* name_size);
// It frees the entry, and copies its name.
using ReadFunction = jboolean (*)(Zip* zip, void* entry, char* bytes, char* name);

constexpr int kBaseRelease = 8;
constexpr int64_t kMillisecond = 1'000'000;

enum class JarKind { kPlain, kMultiRelease, kReplaced };

// Written before Exchange publishes our functions.
struct {
  FindFunction find;
  ReadFunction read;
  int release;         // The newest version that the JVM takes from a multi-release jar.
  int64_t started_at;  // By then the JVM had checked its jars against its archive.
} parts;

constinit std::mutex kinds_mutex;  // Guards `kinds`. HotSpot never closes the jars of its archive.
std::map<const Zip*, JarKind>* kinds;

// Its address stands for an entry that is no class file. No hook changes such a one, so the JVM
// takes the class from its archive as it would without an agent.
char blank_entry;
constexpr jint kBlankSize = 8;

bool IsMultiRelease(Zip* zip) {
  constexpr char kManifest[] = "META-INF/MANIFEST.MF";
  jint size = 0;
  jint name_size = 0;
  void* const entry = parts.find(zip, kManifest, &size, &name_size);
  if (entry == nullptr) return false;
  std::string text(size, '\0');
  std::string name(name_size + 1, '\0');
  if (parts.read(zip, entry, text.data(), name.data()) == JNI_FALSE) return false;
  // The main section ends at the first empty line.
  for (std::string_view rest = text; !rest.empty();) {
    const size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    if (end == 0) break;
    if (Lowercase(rest.substr(0, end)) == "multi-release: true") return true;
    rest.remove_prefix(std::min(rest.size(), end + (rest.substr(end, 2) == "\r\n" ? 2 : 1)));
  }
  return false;
}

// A file that is missing may never have been there, so its nearest folder tells. A time in the
// future comes from a file server's clock, and tells nothing.
bool HasChangedSince(int64_t time, std::string path) {
  struct stat status {};
  while (stat(path.empty() ? "." : path.c_str(), &status) != 0) {
    if (errno != ENOENT || path.empty()) return false;
    const size_t slash = path.rfind('/');
    path.resize(slash != std::string::npos ? slash : 0);
  }
  const int64_t changed_at = status.st_ctim.tv_sec * 1000 * kMillisecond + status.st_ctim.tv_nsec;
  return changed_at > time && changed_at <= wire::ReadNanos(CLOCK_REALTIME);
}

// HotSpot has only just opened a jar that is new here, and keeps it open.
JarKind KindOf(Zip* zip) {
  const std::lock_guard lock(kinds_mutex);
  const auto [known, is_new] = kinds->try_emplace(zip, JarKind::kPlain);
  if (!is_new) return known->second;
  if (HasChangedSince(parts.started_at, zip->path)) {
    agent::RecordNotice(std::string(zip->path) +
                        " has changed since the JVM started, so those of its classes that load "
                        "from the class archive get no probes; restart the JVM");
    return known->second = JarKind::kReplaced;
  }
  if (parts.release > kBaseRelease && IsMultiRelease(zip)) known->second = JarKind::kMultiRelease;
  return known->second;
}

// The boot loader searches jars through the same functions. It ignores versions, and must learn of
// an entry that is missing.
bool IsForArchivedClass() {
  class TopFrame final : public JavaWalker::Sink {
   public:
    bool Add(VmMethod method, int /*bytecode_index*/, hotspot::FrameKind /*kind*/) override {
      searches_archive =
          method.name() == "findLoadedClass0" && method.holder().name() == "java/lang/ClassLoader";
      return false;
    }
    bool searches_archive = false;
  } top;
  if (const ThreadRecord* const thread = CurrentJavaThread()) {
    Guarded([&] { JavaWalker(thread->vm_thread, top).WalkFromAnchor(); });
  }
  return top.searches_archive;
}

// It must use neither JNI nor JVMTI, which would free the handles of its caller in HotSpot.
void* FindEntry(Zip* zip, const char* name, jint* size, jint* name_size) {
  if (!IsForArchivedClass()) return parts.find(zip, name, size, name_size);
  const JarKind kind = KindOf(zip);
  for (int release = parts.release; kind == JarKind::kMultiRelease && release >= kBaseRelease;
       --release) {
    const std::string versioned = "META-INF/versions/" + std::to_string(release) + '/' + name;
    if (void* const entry = parts.find(zip, versioned.c_str(), size, name_size)) return entry;
  }
  void* const entry = kind != JarKind::kReplaced ? parts.find(zip, name, size, name_size) : nullptr;
  if (entry != nullptr) return entry;
  *size = kBlankSize;
  *name_size = 0;
  return &blank_entry;
}

jboolean ReadEntry(Zip* zip, void* entry, char* bytes, char* name) {
  if (entry != &blank_entry) return parts.read(zip, entry, bytes, name);
  memset(bytes, 0, kBlankSize);
  *name = '\0';
  return JNI_TRUE;
}

int ReleaseOfJars(jvmtiEnv* jvmti) {
  if (SystemProperty(jvmti, "jdk.util.jar.enableMultiRelease") == "false") return kBaseRelease;
  const std::string chosen = SystemProperty(jvmti, "jdk.util.jar.version");
  int release = vm.version;
  std::from_chars(chosen.data(), chosen.data() + chosen.size(), release);
  return std::min(release, vm.version);
}

int64_t StartOfJvm() {
  const int64_t milliseconds = PerfCounter::Find("sun.rt.vmInitDoneTime").Number();
  return milliseconds != 0 ? (milliseconds + 1) * kMillisecond : wire::ReadNanos(CLOCK_REALTIME);
}

// The variables of libjvm that start as zeros.
std::span<void*> FindVariables(const void* inside_vm) {
  struct Search {
    Address base;
    std::span<void*> found;
  };
  Dl_info library{};
  if (dladdr(inside_vm, &library) == 0) return {};
  Search search{reinterpret_cast<Address>(library.dli_fbase), {}};
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t /*size*/, void* state) {
        Search& wanted = *static_cast<Search*>(state);
        if (module->dlpi_addr != wanted.base) return 0;
        for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
          if (segment.p_type != PT_LOAD || segment.p_memsz <= segment.p_filesz) continue;
          const auto word_at = [&](size_t offset) {
            return reinterpret_cast<void**>((wanted.base + segment.p_vaddr + offset) &
                                            ~(sizeof(void*) - 1));
          };
          wanted.found = {word_at(segment.p_filesz), word_at(segment.p_memsz)};
        }
        return 1;
      },
      &search);
  return search.found;
}

// The release pairs with HotSpot's plain load of the pointer, on which its call depends.
[[gnu::no_sanitize("address", "thread")]] bool Exchange(std::span<void*> variables, void* original,
                                                        void* replacement) {
  for (void*& variable : variables) {
    if (__atomic_load_n(&variable, __ATOMIC_RELAXED) != original) continue;
    __atomic_store_n(&variable, replacement, __ATOMIC_RELEASE);
    return true;
  }
  return false;
}

}  // namespace

bool HaveJarsChanged(jvmtiEnv* jvmti) {
  const int64_t started_at = StartOfJvm();
  const std::string class_path = SystemProperty(jvmti, "java.class.path");
  for (std::string_view rest = class_path; !rest.empty();) {
    const auto [entry, later] = SplitAt(':', rest);
    if (entry.ends_with(".jar") && HasChangedSince(started_at, std::string(entry))) return true;
    rest = later;
  }
  return false;
}

bool GuardArchivedClassFiles(jvmtiEnv* jvmti) {
  // HotSpot looks the functions up when it first opens a jar. It refuses this file, which is none.
  jvmti->AddToBootstrapClassLoaderSearch("/proc/self/comm");
  void* const libzip = dlopen("libzip.so", RTLD_LAZY | RTLD_NOLOAD);
  if (libzip == nullptr) return false;
  void* const find = dlsym(libzip, "ZIP_FindEntry");
  void* const read = dlsym(libzip, "ZIP_ReadEntry");
  if (find == nullptr || read == nullptr) return false;
  parts = {.find = reinterpret_cast<FindFunction>(find),
           .read = reinterpret_cast<ReadFunction>(read),
           .release = ReleaseOfJars(jvmti),
           .started_at = StartOfJvm()};
  kinds = new std::map<const Zip*, JarKind>;
  const std::span<void*> variables =
      FindVariables(reinterpret_cast<const void*>(jvmti->functions->GetPhase));
  // In this order, so that libzip never gets the blank entry.
  return Exchange(variables, read, reinterpret_cast<void*>(ReadEntry)) &&
         Exchange(variables, find, reinterpret_cast<void*>(FindEntry));
}

}  // namespace tailfin::jvm
