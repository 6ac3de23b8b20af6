#include "common/process/symbols/module_store.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

namespace tailfin::symbols {
namespace {

constexpr size_t kRecentModules = 64;
constexpr uint64_t kRecentBytes = 128 << 20;

Descriptor NewImage() { return Descriptor(memfd_create("tailfin-module", MFD_CLOEXEC)); }

bool WriteAt(const Descriptor& image, uint64_t offset, std::string_view bytes) {
  return pwrite(image.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) ==
         static_cast<ssize_t>(bytes.size());
}

// glibc adds the bias to some entries of the dynamic section.
void RemoveBias(std::string& dynamic, uint64_t bias) {
  for (size_t at = 0; at + sizeof(GElf_Dyn) <= dynamic.size(); at += sizeof(GElf_Dyn)) {
    GElf_Dyn entry;
    std::memcpy(&entry, &dynamic[at], sizeof entry);
    if (IsTableAddress(entry.d_tag) && entry.d_un.d_ptr >= bias) entry.d_un.d_ptr -= bias;
    std::memcpy(&dynamic[at], &entry, sizeof entry);
  }
}

// What is loaded has the build id, the unwind table and the exported names. Writable segments are
// the process's data, and are left out.
Descriptor ImageFromMemory(pid_t pid, uint64_t header_address) {
  std::string first_page = ReadProcessMemory(pid, header_address, getpagesize());
  if (first_page.size() < sizeof(GElf_Ehdr)) return {};
  GElf_Ehdr header;
  std::memcpy(&header, first_page.data(), sizeof header);
  header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
  std::memcpy(first_page.data(), &header, sizeof header);

  Descriptor image = NewImage();
  if (!WriteAt(image, 0, first_page)) return {};
  const auto headers = ElfFile::Open(Descriptor(fcntl(image.get(), F_DUPFD_CLOEXEC, 0)));
  const auto first = headers ? headers->FindSegment(PT_LOAD) : std::nullopt;
  if (!first) return {};
  const uint64_t bias = header_address - (first->p_vaddr - first->p_offset);
  uint64_t left = kMaxLoadedBytes;
  for (const GElf_Phdr& segment : headers->segments()) {
    const bool is_constant = segment.p_type == PT_LOAD && (segment.p_flags & PF_W) == 0;
    if ((!is_constant && segment.p_type != PT_DYNAMIC) || segment.p_filesz > left) continue;
    left -= segment.p_filesz;
    std::string bytes = ReadProcessMemory(pid, bias + segment.p_vaddr, segment.p_filesz);
    if (segment.p_type == PT_DYNAMIC) RemoveBias(bytes, bias);
    if (!WriteAt(image, segment.p_offset, bytes)) return {};
  }
  return WriteAt(image, 0, first_page) ? std::move(image) : Descriptor();
}

Descriptor IfSame(Descriptor descriptor, const Mapping& mapping) {
  struct stat status {};
  const bool is_same = fstat(descriptor.get(), &status) == 0 && status.st_ino == mapping.inode;
  return is_same ? std::move(descriptor) : Descriptor();
}

// The kernel gives a mapping's path from our root, so that of a chroot begins with its folder.
Descriptor OpenInChroot(const TargetFiles& files, const Mapping& code) {
  std::error_code ended;
  const std::string root =
      std::filesystem::read_symlink(fmt::format("/proc/{}/root", files.pid()), ended);
  if (root.size() <= 1 || !code.path.starts_with(root + '/')) return {};
  return IfSame(files.OpenFile(code.path.substr(root.size())), code);
}

Descriptor OpenFileOf(const TargetFiles& files, const Mapping& code,
                      const std::vector<Mapping>& mappings) {
  Descriptor descriptor;
  if (!code.is_deleted) descriptor = OpenInChroot(files, code);
  if (!descriptor && !code.is_deleted) descriptor = files.OpenFile(code.path);
  if (!descriptor) descriptor = IfSame(files.OpenHeld("exe"), code);
  if (!descriptor) {  // This takes privilege.
    descriptor =
        IfSame(files.OpenHeld(fmt::format("map_files/{:x}-{:x}", code.begin, code.end)), code);
  }
  if (descriptor) return descriptor;

  const auto header = std::find_if(mappings.rbegin(), mappings.rend(), [&](const Mapping& other) {
    return other.begin <= code.begin && other.inode == code.inode && other.offset == 0;
  });
  if (header == mappings.rend()) return {};
  descriptor = ImageFromMemory(files.pid(), header->begin);
  return files.MayInspect() ? std::move(descriptor) : Descriptor();
}

}  // namespace

ModuleStore& ModuleStore::Shared() {
  static auto* const store = new ModuleStore;
  return *store;
}

std::shared_ptr<const Module> ModuleStore::OpenMapped(const TargetFiles& files, const Mapping& code,
                                                      const std::vector<Mapping>& mappings) {
  if (code.path == "[vdso]") return Vdso();
  return OpenFile(OpenFileOf(files, code, mappings), files, code.path);
}

std::shared_ptr<const Module> ModuleStore::OpenNamed(const TargetFiles& files,
                                                     const std::string& path,
                                                     const std::string& build_id) {
  if (path == "[vdso]") return Vdso();
  auto module = OpenFile(files.OpenFile(path), files, path);
  return module && (build_id.empty() || module->build_id() == build_id) ? module : nullptr;
}

void ModuleStore::Trim() {
  std::vector<std::shared_ptr<const Module>> dropped;  // Freed after the lock is.
  const std::lock_guard lock(mutex_);
  uint64_t bytes = 0, copied_bytes = 0;
  size_t count = 0;
  std::erase_if(recent_, [&](const std::shared_ptr<const Module>& module) {
    const bool fits = count < kRecentModules && bytes + module->loaded_bytes() <= kRecentBytes &&
                      copied_bytes + module->copied_bytes() <= kMostCopiedBytes / 2;
    if (!fits) dropped.push_back(module);
    bytes += fits ? module->loaded_bytes() : 0;
    copied_bytes += fits ? module->copied_bytes() : 0;
    count += fits ? 1 : 0;
    return !fits;
  });
}

std::shared_ptr<const Module> ModuleStore::OpenFile(Descriptor descriptor, const TargetFiles& files,
                                                    const std::string& path) {
  std::shared_ptr<const Module> module = FindOrAdd(std::move(descriptor), files, path);
  if (!module) return nullptr;
  {
    const std::lock_guard lock(mutex_);
    std::erase(recent_, module);
    recent_.push_front(module);
  }
  Trim();
  return module;
}

std::shared_ptr<const Module> ModuleStore::FindLoaded(const TargetFiles& files,
                                                      const FileVersion& version) {
  const std::lock_guard lock(mutex_);
  const auto found = open_.find({files.view(), version});
  if (found == open_.end()) return nullptr;
  found->second.current_at = FileVersion::Now();
  return found->second.module.lock();
}

std::shared_ptr<const Module> ModuleStore::FindEarlier(const TargetFiles& files,
                                                       const Mapping& code, int64_t mapped_at) {
  std::vector<std::shared_ptr<const Module>> found;  // Freed after the lock is.
  const std::lock_guard lock(mutex_);
  for (const auto& [key, loaded] : open_) {
    const auto& [view, version] = key;
    if (version.inode != code.inode || version.changed_at > mapped_at ||
        loaded.current_at < mapped_at || view != files.view()) {
      continue;
    }
    const auto& module = found.emplace_back(loaded.module.lock());
    if (module && module->path() == code.path) return module;
  }
  return nullptr;
}

std::shared_ptr<const Module> ModuleStore::FindOrAdd(Descriptor descriptor,
                                                     const TargetFiles& files,
                                                     const std::string& path) {
  if (!descriptor) return nullptr;
  if (auto module = FindLoaded(files, FileVersion::Of(descriptor.get()))) return module;
  auto file = ElfFile::OpenAnyClass(std::move(descriptor));
  if (!file) return nullptr;
  const int64_t now = FileVersion::Now();
  auto module = std::make_shared<const Module>(std::move(file), files, path);
  if (module->version() == FileVersion()) return module;

  const std::lock_guard lock(mutex_);
  std::erase_if(open_, [](const auto& entry) { return entry.second.module.expired(); });
  Loaded& loaded = open_[{files.view(), module->version()}];
  if (auto sooner = loaded.module.lock()) return sooner;  // Another thread has opened it meanwhile.
  loaded = {module, now};
  return module;
}

// The kernel gives every process the same one, so ours stands in.
std::shared_ptr<const Module> ModuleStore::Vdso() {
  const std::lock_guard lock(mutex_);
  if (vdso_) return vdso_;
  for (const Mapping& mapping : ReadMappings(getpid())) {
    if (mapping.path != "[vdso]") continue;
    Descriptor image = NewImage();
    WriteAt(image, 0, {reinterpret_cast<const char*>(mapping.begin), mapping.end - mapping.begin});
    if (auto file = ElfFile::Open(std::move(image))) {
      vdso_ = std::make_shared<const Module>(std::move(file), TargetFiles(getpid()), mapping.path);
    }
  }
  return vdso_;
}

}  // namespace tailfin::symbols
