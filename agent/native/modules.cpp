#include "agent/native/modules.hpp"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <sys/auxv.h>

#include <climits>

#include "agent/platform/link_maps.hpp"
#include "agent/platform/loaded_objects.hpp"
#include "agent/platform/signal_mask.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace tailfin::agent {
namespace {

using Segments = std::span<const ElfW(Phdr)>;

constexpr int kIdBits = 27;
constexpr uint64_t kIdMask = (uint64_t{1} << kIdBits) - 1;

// Each word is the high bits of a module's hash and its id, and so needs no partner. A module that
// is pushed out gets a new id when it is next seen.
constinit std::array<std::atomic<uint64_t>, 4096> ids{};
constinit std::atomic<uint64_t> ids_given{0};
// A hint from Announce to WakeDaemonForNewModules; losing it only delays the daemon.
constinit std::atomic<bool> has_news{false};

// The program, libc and the agent are never unloaded. Written before the agent starts.
constinit std::array<NativeModule, 3> permanent{};
constinit std::array<char, PATH_MAX> program_path{};
constinit uint64_t permanent_since = 0;

// The daemon compares it with the times of files, so a library that fakes the time must not see it.
uint64_t KernelTime() {
  timespec now{};
  SystemCall(SYS_clock_gettime, CLOCK_REALTIME, &now);
  return now.tv_sec * uint64_t{1'000'000'000} + now.tv_nsec;
}

wire::TraceId IdOf(uint64_t hash) {
  constexpr size_t kProbes = 8;
  const auto fresh = [&] { return (hash & ~kIdMask) | (ids_given.fetch_add(1) % kIdMask + 1); };
  for (size_t probe = 0; probe < kProbes; ++probe) {
    std::atomic<uint64_t>& slot = ids[(hash + probe) % ids.size()];
    uint64_t word = slot.load(std::memory_order_relaxed);
    if (word == 0 && slot.compare_exchange_strong(word, fresh())) word = slot.load();
    if (((word ^ hash) & ~kIdMask) == 0) return word & kIdMask;
  }
  const uint64_t word = fresh();
  ids[(hash + word % kProbes) % ids.size()] = word;
  return word & kIdMask;
}

std::string_view BytesFrom(uint64_t address, uint64_t bias, Segments segments) {
  for (const ElfW(Phdr) & segment : segments) {
    const uint64_t skip = address - segment.p_vaddr;
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_R) != 0 && skip < segment.p_filesz) {
      return {reinterpret_cast<const char*>(bias + address), segment.p_filesz - skip};
    }
  }
  return {};
}

std::string_view FindBuildId(std::string_view bytes) {
  const auto padding = [](uint32_t size) { return -size % 4; };
  for (walk::CfiReader notes(bytes, 0); !notes.empty();) {
    const auto name_size = notes.Fixed<uint32_t>();
    const auto size = notes.Fixed<uint32_t>();
    const auto type = notes.Fixed<uint32_t>();
    const std::string_view name = notes.Take(name_size + padding(name_size)).rest();
    const std::string_view content = notes.Take(size).rest();
    if (type == NT_GNU_BUILD_ID && name.starts_with("GNU") && size <= kMaxBuildIdSize) {
      return content;
    }
    notes.Take(padding(size));
  }
  return {};
}

void Describe(std::string_view path, uint64_t bias, Segments segments, NativeModule& module,
              uint64_t load_number = 0) {
  const auto bytes_from = [&](uint64_t address) { return BytesFrom(address, bias, segments); };
  // An old glibc has no name for the vDSO.
  module.path = path == "linux-vdso.so.1" || path.empty() ? "[vdso]" : path;
  module.bias = bias;
  for (const ElfW(Phdr) & segment : segments) {
    if (segment.p_type == PT_LOAD) {
      if (module.end == 0) module.begin = bias + segment.p_vaddr;
      module.end = bias + segment.p_vaddr + segment.p_memsz;
    } else if (segment.p_type == PT_GNU_EH_FRAME) {
      module.table = walk::UnwindTable::FromHeader(segment.p_vaddr, bytes_from);
    } else if (segment.p_type == PT_NOTE && module.build_id.empty()) {
      module.build_id = FindBuildId(bytes_from(segment.p_vaddr).substr(0, segment.p_filesz));
    }
  }
  // Without a build id, nothing in memory says that a file is the one that was loaded before.
  const uint64_t content =
      module.build_id.empty()
          ? XXH3_64bits_withSeed(segments.data(), segments.size_bytes(), load_number)
          : XXH3_64bits(module.build_id.data(), module.build_id.size());
  module.cache_id = IdOf(XXH3_64bits_withSeed(path.data(), path.size(), content));
}

// Empty unless they lie in the module's first page, as they do unless a tool such as patchelf has
// moved them.
Segments SegmentsAfter(const ElfW(Ehdr) & header) {
  if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
      header.e_phoff + header.e_phnum * sizeof(ElfW(Phdr)) > 4096) {
    return {};
  }
  const char* const table = reinterpret_cast<const char*>(&header) + header.e_phoff;
  return {reinterpret_cast<const ElfW(Phdr)*>(table), header.e_phnum};
}

std::string_view ProgramPath() {
  // A program that was given to the loader as an argument is not the process's executable.
  const ssize_t size = getauxval(AT_BASE) == 0
                           ? -1
                           : readlink("/proc/self/exe", program_path.data(), program_path.size());
  if (size < 0) return strncpy(program_path.data(), program_invocation_name, PATH_MAX - 1);
  const std::string_view path(program_path.data(), size);
  return path.substr(0, path.rfind(" (deleted)"));
}

}  // namespace

void FindPermanentModules() {
  const ErrnoKept errno_kept;
  LearnLinkMaps();
  permanent_since = KernelTime();
  const auto visit = [](dl_phdr_info* info, size_t, void*) {
    const Segments segments(info->dlpi_phdr, info->dlpi_phnum);
    const auto holds = [&](const void* address) {
      const uint64_t bias = info->dlpi_addr;
      return !BytesFrom(reinterpret_cast<uint64_t>(address) - bias, bias, segments).empty();
    };
    auto& [program, libc, agent] = permanent;
    if (program.end == 0) {
      Describe(ProgramPath(), info->dlpi_addr, segments, program);
      program.entry = getauxval(AT_ENTRY) - program.bias;
    } else if (holds(gnu_get_libc_version())) {
      Describe(info->dlpi_name, info->dlpi_addr, segments, libc);
    } else if (holds(reinterpret_cast<const void*>(&IdOf))) {
      Describe(info->dlpi_name, info->dlpi_addr, segments, agent);
    }
    return 0;
  };
  dl_iterate_phdr(visit, nullptr);
  for (NativeModule& module : permanent) module.is_permanent = true;
}

NativeModule DescribeModule(const dl_phdr_info& info) {
  if (*info.dlpi_name == '\0' && info.dlpi_addr == permanent[0].bias) return permanent[0];
  NativeModule module;
  Describe(info.dlpi_name, info.dlpi_addr, {info.dlpi_phdr, info.dlpi_phnum}, module);
  return module;
}

std::array<char, 2 * kMaxBuildIdSize + 1> NativeModule::BuildIdText() const {
  std::array<char, 2 * kMaxBuildIdSize + 1> text{};
  size_t size = 0;
  for (const unsigned char byte : build_id) {
    text[size++] = "0123456789abcdef"[byte >> 4];
    text[size++] = "0123456789abcdef"[byte & 15];
  }
  return text;
}

void NativeModule::Announce(Writer& writer) const {
  writer.UseCached(wire::Artifact::kNativeModule, id(), [&] {
    // Without a build id, only this tells the daemon whether the file has been replaced since.
    const uint64_t loaded_at = !build_id.empty() ? 0
                               : is_permanent    ? permanent_since
                                                 : KernelTime();
    writer.Define(wire::Artifact::kNativeModule, id(), {loaded_at}, {path, BuildIdText().data()});
    if (!is_permanent) has_news.store(true, std::memory_order_relaxed);
  });
}

void WakeDaemonForNewModules() {
  if (!has_news.load(std::memory_order_relaxed)) return;
  has_news.store(false, std::memory_order_relaxed);
  const wire::Mapping& layout = current_thread->stream->layout();
  layout.AddToDoorbell(layout.doorbell_level());
}

bool IsAgentModule(const NativeModule& module) { return &module == &permanent.back(); }

const NativeModule* ModuleFinder::Find(uint64_t address) {
  for (const NativeModule& module : permanent) {
    if (module.Contains(address)) return &module;
  }
  for (size_t index = 0; index < found_.size(); ++index) {
    if (found_[index] && found_[index]->Contains(address)) return &*found_[newest_ = index];
  }
  const std::optional<LoadedObject> object = FindObject(reinterpret_cast<void*>(address));
  if (!object) return nullptr;

  NativeModule& module = found_[newest_ ^= 1].emplace();
  const auto& header = *reinterpret_cast<const ElfW(Ehdr)*>(object->begin);
  Describe(object->module->l_name, object->module->l_addr, SegmentsAfter(header), module,
           LoadNumberOf(*object->module));
  module.begin = object->begin;
  module.end = object->end;
  if (module.table.index.empty() && object->unwind_header != 0) {
    const auto bytes_from = [&](uint64_t start) {
      const uint64_t at = start + module.bias;
      return std::string_view(reinterpret_cast<const char*>(at),
                              module.Contains(at) ? module.end - at : 0);
    };
    module.table = walk::UnwindTable::FromHeader(object->unwind_header - module.bias, bytes_from);
  }
  if (module.begin == getauxval(AT_BASE)) module.entry = header.e_entry;
  return &module;
}

}  // namespace tailfin::agent
