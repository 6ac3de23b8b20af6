#include "common/process/symbols/module.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tailfin::symbols {
namespace {

// The debug data of `-g1` has no scopes. Most likely a lambda was written in the nearest caller
// from its own file that is no template made for it; failing that, the outermost frame has a full
// name.
void PlaceCallOperators(std::vector<SourceFrame>& frames) {
  for (auto frame = frames.begin(); frame + 1 != frames.end(); ++frame) {
    if (!IsBareCallOperator(frame->function)) continue;
    const auto holder = std::find_if(frame + 1, frames.end() - 1, [&](const SourceFrame& caller) {
      return caller.file == frame->file && !IsBareCallOperator(caller.function) &&
             caller.function.find("<lambda") == std::string::npos;
    });
    frame->function = "operator() in " + holder->function;
  }
}

}  // namespace

Module::Module(std::unique_ptr<ElfFile> file, TargetFiles files, std::string path)
    : content_(std::move(file)),
      files_(std::move(files)),
      path_(std::move(path)),
      is_go_(content_.file().FindSection(".go.buildinfo") ||
             content_.file().FindSection(".note.go.buildid")),
      frames_section_(content_.file().FindSection(".eh_frame")) {
  if (!is_go_) return;
  for (const char* name : {".go.module", ".noptrdata"}) {
    if (const auto section = content_.file().FindSection(name)) go_data_.push_back(*section);
  }
}

std::optional<uint64_t> Module::AddressOfCode(uint64_t file_offset) const {
  const uint64_t page_mask = getpagesize() - 1;
  for (const GElf_Phdr& segment : file().segments()) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0 &&
        file_offset >= (segment.p_offset & ~page_mask) &&
        file_offset < segment.p_offset + segment.p_filesz) {
      return segment.p_vaddr + file_offset - segment.p_offset;
    }
  }
  return std::nullopt;
}

const walk::UnwindTable& Module::unwind_table() const {
  std::call_once(table_loaded_, [this] { LoadUnwindTable(); });
  return table_;
}

const GoTable* Module::go_table() const {
  if (is_go_) unwind_table();
  return go_table_.get();
}

void Module::LoadUnwindTable() const {
  if (file().is_32_bit()) return;  // Its registers and the sizes of its addresses are others.
  if (const auto header = file().FindSegment(PT_GNU_EH_FRAME)) {
    table_ = walk::UnwindTable::FromHeader(header->p_vaddr, [&](uint64_t address) {
      const uint64_t size = address == header->p_vaddr ? header->p_filesz
                            : frames_section_          ? frames_section_->sh_size
                                                       : UINT64_MAX;
      return std::string_view(table_bytes_.emplace_back(file().ReadLoaded(address, size)));
    });
  }
  if (table_.index.empty() && frames_section_) IndexFrames(*frames_section_);
  if (is_go_) go_table_ = GoTable::Open(file(), go_data_);
  if (go_table_) loaded_bytes_ += go_table_->loaded_bytes();
  if (content_.IsIntact()) return;
  table_ = {};
  go_table_ = nullptr;
}

// Static programs are often linked without an index.
void Module::IndexFrames(const GElf_Shdr& section) const {
  const uint64_t base = section.sh_addr;
  table_.index_address = base;
  table_.frames = {table_bytes_.emplace_back(file().ReadLoaded(base, section.sh_size)), base};
  for (uint64_t address = base;;) {
    const walk::CfiReader record = table_.RecordAt(address);
    if (record.empty()) break;
    if (const auto function = table_.DescriptionAt(address)) {
      own_index_.push_back(
          {static_cast<int32_t>(function->begin - base), static_cast<int32_t>(address - base)});
    }
    address = record.address() + record.rest().size();
  }
  std::ranges::sort(own_index_, {}, &walk::UnwindTable::Entry::function);
  table_.index = own_index_;
}

Module::Names Module::LoadNames(bool with_debug_info) const {
  Names names;
  names.file = file().Reopen();
  if (!names.file) return names;
  names.symbols.Add(names.file->DynamicSymbols());
  names.symbols.Add(names.file->StaticSymbols());
  if (!names.file->FindSection(".debug_info")) {
    if (auto separate = FindDebugFile(*names.file, files_, path_)) {
      names.file = std::move(separate);
      names.symbols.Add(names.file->StaticSymbols());
    } else if (const auto embedded = UnpackEmbeddedSymbols(*names.file)) {
      names.symbols.Add(embedded->StaticSymbols());
    }
  }
  const uint64_t debug_bytes =
      with_debug_info ? names.debug_info.emplace(*names.file, files_).loaded_bytes() : 0;
  if (!content_.IsIntact()) return {};
  loaded_bytes_ += debug_bytes + names.symbols.loaded_bytes();
  return names;
}

std::vector<SourceFrame> Module::Resolve(uint64_t address) const {
  const std::lock_guard lock(names_mutex_);
  // Each chunk asks again for much the same addresses.
  constexpr size_t kMaxRemembered = 1 << 15;
  if (resolved_.size() == kMaxRemembered) resolved_.clear();
  std::vector<SourceFrame>& frames = resolved_[address];
  if (frames.empty() && go_table() != nullptr) {
    frames = go_table()->Resolve(address);
    if (!content_.IsIntact()) frames.clear();
  }
  if (frames.empty()) frames = Look(names_ ? *names_ : names_.emplace(LoadNames(true)), address);
  return frames;
}

std::string Module::NameFunction(uint64_t address) const {
  const std::lock_guard lock(names_mutex_);
  if (!symbol_names_) symbol_names_.emplace(LoadNames(false));
  return Look(*symbol_names_, address).back().function;
}

std::vector<SourceFrame> Module::Look(Names& names, uint64_t address) const {
  std::vector<SourceFrame> frames;
  if (names.debug_info) frames = names.debug_info->Find(address);
  if (frames.empty()) frames.emplace_back();

  const auto description = unwind_table().FindFunction(address);
  const uint64_t start = description ? description->begin : address;
  const SymbolTable::Function* symbol = names.symbols.Find(address);
  if (symbol == nullptr) symbol = names.symbols.Find(start);
  std::string& name = frames.back().function;
  // DWARF often has only a library's private alias, or a name without its scope.
  if (symbol != nullptr) name = Demangle(symbol->name);
  if (name.empty()) name = fmt::format("{}+{:#x}", path_.substr(path_.rfind('/') + 1), start);
  PlaceCallOperators(frames);
  return frames;
}

}  // namespace tailfin::symbols
