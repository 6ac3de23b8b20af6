#include "common/process/symbols/debug_files.hpp"

#include <elfutils/libdwelf.h>
#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <span>

namespace tailfin::symbols {
namespace {

constexpr std::string_view kDebugFolder = "/usr/lib/debug";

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

DwarfData::DwarfData(const ElfFile& file, const TargetFiles& files) : dwarf_(Load(file)) {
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
