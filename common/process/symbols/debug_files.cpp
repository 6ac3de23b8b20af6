#include "common/process/symbols/debug_files.hpp"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fmt/format.h>
#include <lzma.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <span>

namespace tailfin::symbols {
namespace {

constexpr std::string_view kDebugFolder = "/usr/lib/debug";

// A file whose units are all split has little more than their paths in its strings.
constexpr uint64_t kMostStringsOfSplitUnits = 8 << 20;
constexpr size_t kRoomForPath = 32;

// The limit on the size of files holds in memory too, and exceeding it raises a signal.
Descriptor InMemory(std::string_view bytes) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes.size() > limit.rlim_cur) return {};
  Descriptor file(memfd_create("tailfin-symbols", MFD_CLOEXEC));
  if (!std::cmp_equal(write(file.get(), bytes.data(), bytes.size()), bytes.size())) return {};
  return file;
}

uint32_t Checksum(const ElfFile& file) {
  uLong sum = 0;
  std::string part;
  for (uint64_t at = 0; !(part = file.Read(at, 1 << 20)).empty(); at += part.size()) {
    sum = crc32(sum, reinterpret_cast<const Bytef*>(part.data()), part.size());
  }
  return sum;
}

// libdw loads and inflates every debug section at once.
uint64_t InflatedSize(const ElfFile& file) {
  uint64_t size = 0;
  for (const GElf_Shdr& section : file.Sections()) {
    if ((section.sh_flags & SHF_ALLOC) != 0 || section.sh_type != SHT_PROGBITS) continue;
    GElf_Chdr inflated{};
    inflated.ch_size = section.sh_size;
    if ((section.sh_flags & SHF_COMPRESSED) != 0) {
      const std::string bytes = file.Read(section.sh_offset, sizeof inflated);
      std::memcpy(&inflated, bytes.data(), bytes.size());
    }
    size += std::min(inflated.ch_size, kMaxLoadedBytes + 1);
  }
  return size;
}

std::vector<std::string> PlacesByBuildId(const std::string& id) {
  if (id.size() <= 2) return {};
  return {fmt::format("{}/.build-id/{}/{}.debug", kDebugFolder, id.substr(0, 2), id.substr(2))};
}

std::unique_ptr<ElfFile> FindSharedPart(const ElfFile& file, const TargetFiles& files,
                                        const char* link, const std::string& id) {
  std::error_code unknown;
  const auto path = std::filesystem::read_symlink(PathOf(file.fd()), unknown);
  std::vector<std::string> candidates = PlacesByBuildId(id);
  candidates.push_back(path.parent_path() / link);
  for (const std::string& candidate : candidates) {
    auto shared = ElfFile::Open(files.OpenFile(candidate));
    if (shared && shared->BuildId() == id) return shared;
  }
  return nullptr;
}

}  // namespace

std::unique_ptr<ElfFile> FindDebugFile(const ElfFile& module, const TargetFiles& files,
                                       const std::string& path) {
  const std::string id = module.BuildId();
  std::vector<std::string> candidates = PlacesByBuildId(id);
  GElf_Word checksum = 0;
  if (const char* link = dwelf_elf_gnu_debuglink(module.elf(), &checksum)) {
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    candidates.push_back(folder + ".debug/" + link);
    candidates.push_back(fmt::format("{}{}{}", kDebugFolder, folder, link));
    if (folder + link != path) candidates.push_back(folder + link);
  }
  for (const std::string& candidate : candidates) {
    auto file = ElfFile::OpenAnyClass(files.OpenFile(candidate));
    if (file && (id.empty() ? Checksum(*file) == checksum : file->BuildId() == id)) return file;
  }
  return nullptr;
}

std::unique_ptr<ElfFile> UnpackEmbeddedSymbols(const ElfFile& module) {
  const auto section = module.FindSection(".gnu_debugdata");
  if (!section) return nullptr;
  const std::string packed = module.Read(section->sh_offset, section->sh_size);
  constexpr size_t kLargest = 64 << 20;
  for (size_t room = 8 * packed.size() + 4096; room <= kLargest; room *= 4) {
    std::string bytes(room, '\0');
    uint64_t memory = 2 * kLargest;
    size_t read = 0, written = 0;
    const lzma_ret result = lzma_stream_buffer_decode(
        &memory, 0, nullptr, reinterpret_cast<const uint8_t*>(packed.data()), &read, packed.size(),
        reinterpret_cast<uint8_t*>(bytes.data()), &written, room);
    if (result == LZMA_OK) return ElfFile::OpenAnyClass(InMemory(bytes.substr(0, written)));
    if (result != LZMA_BUF_ERROR) break;
  }
  return nullptr;
}

void DwarfData::MakeRoomBehindStrings(const ElfFile& file) {
  const auto strings = file.FindSection(".debug_str");
  if (!strings || (strings->sh_flags & SHF_COMPRESSED) != 0 || !file.FindSection(".debug_addr") ||
      strings->sh_size > kMostStringsOfSplitUnits) {
    return;
  }
  Elf_Data* const data = elf_getdata(gelf_offscn(file.elf(), strings->sh_offset), nullptr);
  if (data == nullptr || data->d_buf == nullptr || data->d_size != strings->sh_size) return;
  strings_.assign(static_cast<const char*>(data->d_buf), data->d_size);
  strings_.append(kRoomForPath, '\0');
  data->d_buf = strings_.data();
}

// libdw would open whatever the unit names, in our root, and map it; a file that is cut short would
// then kill us. It cannot be handed a file either. So for the one call in which it looks, the name
// is that of a copy in memory.
Dwarf_Die DwarfData::FindFullUnit(Dwarf_Die unit) {
  const auto text_of = [&](unsigned name) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(&unit, name, &attribute));
  };
  const char* name = text_of(DW_AT_dwo_name);
  if (name == nullptr) name = text_of(DW_AT_GNU_dwo_name);
  const size_t place =
      reinterpret_cast<uintptr_t>(name) - reinterpret_cast<uintptr_t>(strings_.data());
  if (name == nullptr || place >= strings_.size() || strings_.size() - place < kRoomForPath)
    return unit;
  const char* const folder = text_of(DW_AT_comp_dir);
  const auto file =
      ElfFile::Open(files_.OpenFile(std::filesystem::path(folder != nullptr ? folder : "") / name));
  if (!file || loaded_bytes_ + InflatedSize(*file) > kMaxLoadedBytes) return unit;
  const std::string bytes = file->Read(0, kMaxLoadedBytes);
  const Descriptor copy = InMemory(bytes);
  if (!copy) return unit;
  loaded_bytes_ += bytes.size();

  const std::string saved = strings_.substr(place, kRoomForPath);
  const std::string path = PathOf(copy.get()) + '\0';
  path.copy(&strings_[place], kRoomForPath);
  Dwarf_Die full{};
  dwarf_cu_info(unit.cu, nullptr, nullptr, nullptr, &full, nullptr, nullptr, nullptr);
  saved.copy(&strings_[place], kRoomForPath);
  return full.addr != nullptr ? full : unit;
}

DwarfData::DwarfData(const ElfFile& file, const TargetFiles& files) : files_(files) {
  MakeRoomBehindStrings(file);
  dwarf_ = Load(file);
  const char* link = nullptr;
  const void* id = nullptr;
  const ssize_t id_size = dwarf_ ? dwelf_dwarf_gnu_debugaltlink(get(), &link, &id) : 0;
  if (id_size <= 0) return;
  const std::span id_bytes(static_cast<const uint8_t*>(id), id_size);
  shared_file_ = FindSharedPart(file, files, link, fmt::format("{:02x}", fmt::join(id_bytes, "")));
  if (shared_file_) shared_ = Load(*shared_file_);
  if (shared_ && dwelf_dwarf_gnu_debugaltlink(shared_.get(), &link, &id) <= 0) {
    dwarf_setalt(get(), shared_.get());
  } else {
    dwarf_.reset();
  }
}

DwarfData::Handle DwarfData::Load(const ElfFile& file) {
  const uint64_t size = InflatedSize(file);
  if (size > kMaxLoadedBytes) return nullptr;
  loaded_bytes_ += size;
  return Handle(dwarf_begin_elf(file.elf(), DWARF_C_READ, nullptr));
}

}  // namespace tailfin::symbols
