#include "common/process/symbols/elf_file.hpp"

#include <elfutils/libdwelf.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <span>

#include "common/base/error.hpp"
#include "common/process/symbols/slow_files.hpp"

namespace tailfin::symbols {

bool IsTableAddress(int64_t dynamic_tag) {
  constexpr int64_t kTags[] = {DT_SYMTAB, DT_STRTAB, DT_HASH,   DT_GNU_HASH,
                               DT_VERSYM, DT_VERDEF, DT_VERNEED};
  return std::ranges::count(kTags, dynamic_tag) != 0;
}

std::unique_ptr<ElfFile> ElfFile::Open(Descriptor descriptor) {
  std::unique_ptr<ElfFile> file = OpenAnyClass(std::move(descriptor));
  return file && !file->is_32_bit() ? std::move(file) : nullptr;
}

std::unique_ptr<ElfFile> ElfFile::OpenAnyClass(Descriptor descriptor) {
  if (!descriptor) return nullptr;
  const auto close = [may_hang = MayHang(descriptor.get())](File* file) {
    if (may_hang) CloseSlowFile(std::move(*file));
    delete file;
  };
  return ReadHeaders(std::shared_ptr<File>(new File(std::move(descriptor), "a module"), close));
}

std::unique_ptr<ElfFile> ElfFile::ReadHeaders(std::shared_ptr<const File> shared) {
  static const bool is_ready = elf_version(EV_CURRENT) != EV_NONE;
  if (!is_ready) return nullptr;
  std::unique_ptr<ElfFile> file(new ElfFile(std::move(shared)));
  file->elf_.reset(elf_begin(file->fd(), ELF_C_READ, nullptr));
  if (gelf_getclass(file->elf()) == ELFCLASSNONE) return nullptr;
  if (gelf_getehdr(file->elf(), &file->header_) == nullptr) return nullptr;
  GElf_Phdr segment;
  for (int index = 0; gelf_getphdr(file->elf(), index, &segment) != nullptr; ++index) {
    file->segments_.push_back(segment);
  }
  return file;
}

std::unique_ptr<ElfFile> ElfFile::Open(const std::string& path) {
  return Open(Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)));
}

std::unique_ptr<ElfFile> ElfFile::Reopen() const { return ReadHeaders(file_); }

std::string ElfFile::BuildId() const {
  const void* bytes = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(elf(), &bytes);
  if (size <= 0) return {};
  return fmt::format("{:02x}", fmt::join(std::span(static_cast<const uint8_t*>(bytes), size), ""));
}

std::optional<GElf_Phdr> ElfFile::FindSegment(uint32_t type) const {
  const auto found = std::ranges::find(segments_, type, &GElf_Phdr::p_type);
  return found == segments_.end() ? std::nullopt : std::optional(*found);
}

std::vector<GElf_Shdr> ElfFile::Sections() const {
  std::vector<GElf_Shdr> sections;
  GElf_Shdr section;
  while (gelf_getshdr(elf_getscn(elf(), sections.size()), &section) != nullptr) {
    sections.push_back(section);
  }
  return sections;
}

std::optional<GElf_Shdr> ElfFile::FindSection(std::string_view name) const {
  size_t names = 0;
  if (elf_getshdrstrndx(elf(), &names) != 0) return std::nullopt;
  for (const GElf_Shdr& section : Sections()) {
    const char* own_name = elf_strptr(elf(), names, section.sh_name);
    if (own_name != nullptr && name == own_name && section.sh_type != SHT_NOBITS) return section;
  }
  return std::nullopt;
}

std::string ElfFile::Read(uint64_t offset, uint64_t size) const {
  try {
    const uint64_t end = file_->Size();
    size = std::min(size, end - std::min(offset, end));
    return size <= kMaxLoadedBytes ? file_->Read(offset, size) : std::string();
  } catch (const SystemError&) {
    return {};
  }
}

std::string ElfFile::ReadLoaded(uint64_t address, uint64_t size) const {
  for (const GElf_Phdr& segment : segments_) {
    const uint64_t skip = address - segment.p_vaddr;
    if (segment.p_type == PT_LOAD && skip < segment.p_filesz) {
      return Read(segment.p_offset + skip, std::min(size, segment.p_filesz - skip));
    }
  }
  return {};
}

std::string ElfFile::WidenSymbols(std::string entries) const {
  if (!is_32_bit()) return entries;
  std::string widened;
  for (size_t at = 0; at + sizeof(Elf32_Sym) <= entries.size(); at += sizeof(Elf32_Sym)) {
    Elf32_Sym narrow;
    std::memcpy(&narrow, &entries[at], sizeof narrow);
    const GElf_Sym wide{narrow.st_name,  narrow.st_info,  narrow.st_other,
                        narrow.st_shndx, narrow.st_value, narrow.st_size};
    widened.append(reinterpret_cast<const char*>(&wide), sizeof wide);
  }
  return widened;
}

ElfFile::Symbols ElfFile::DynamicSymbols() const {
  const auto segment = FindSegment(PT_DYNAMIC);
  if (!segment) return {};
  const std::string bytes = Read(segment->p_offset, segment->p_filesz);
  std::map<int64_t, uint64_t> values;
  // An entry is two words of the file's class, and the machine is little-endian.
  const size_t word = is_32_bit() ? sizeof(Elf32_Word) : sizeof(Elf64_Xword);
  for (size_t at = 0; at + 2 * word <= bytes.size(); at += 2 * word) {
    GElf_Dyn entry{};
    std::memcpy(&entry.d_tag, &bytes[at], word);
    std::memcpy(&entry.d_un, &bytes[at + word], word);
    if (entry.d_tag == DT_NULL) break;
    values[entry.d_tag] = entry.d_un.d_val;
  }
  // Nothing states the number of symbols; they end where the next table begins.
  const uint64_t begin = values[DT_SYMTAB];
  if (begin == 0) return {};
  uint64_t size = UINT64_MAX;
  for (const auto& [tag, address] : values) {
    if (IsTableAddress(tag) && address > begin) size = std::min(size, address - begin);
  }
  return {WidenSymbols(ReadLoaded(begin, size)), ReadLoaded(values[DT_STRTAB], values[DT_STRSZ])};
}

std::optional<GElf_Sym> ElfFile::Symbols::Find(std::string_view name) const {
  for (size_t at = 0; at + sizeof(GElf_Sym) <= entries.size(); at += sizeof(GElf_Sym)) {
    GElf_Sym symbol;
    std::memcpy(&symbol, &entries[at], sizeof symbol);
    if (symbol.st_shndx != SHN_UNDEF && symbol.st_name < names.size() &&
        name == &names[symbol.st_name]) {
      return symbol;
    }
  }
  return std::nullopt;
}

ElfFile::Symbols ElfFile::StaticSymbols() const {
  const std::vector<GElf_Shdr> sections = Sections();
  const auto table = std::ranges::find(sections, uint32_t{SHT_SYMTAB}, &GElf_Shdr::sh_type);
  if (table == sections.end() || table->sh_link >= sections.size()) return {};
  const GElf_Shdr& names = sections[table->sh_link];
  return {WidenSymbols(Read(table->sh_offset, table->sh_size)),
          Read(names.sh_offset, names.sh_size)};
}

}  // namespace tailfin::symbols
