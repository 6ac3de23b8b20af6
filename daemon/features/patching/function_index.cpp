#include "daemon/features/patching/function_index.hpp"

#include <algorithm>
#include <cstring>
#include <deque>
#include <set>

namespace tailfin::patching {
namespace {

constexpr size_t kKeptIndexes = 256;

template <class Entry>
std::vector<Entry> EntriesOf(const std::string& bytes) {
  std::vector<Entry> entries(bytes.size() / sizeof(Entry));
  if (!entries.empty()) std::memcpy(entries.data(), bytes.data(), entries.size() * sizeof(Entry));
  return entries;
}

// Without template arguments, ABI tags and anonymous namespaces.
std::string PlainName(std::string_view name) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string plain;
  int depth = 0;
  for (size_t at = 0; at < name.size(); ++at) {
    if (name.substr(at).starts_with(kAnonymous)) {
      at += kAnonymous.size() - 1;
      continue;
    }
    if (depth == 0 && plain.ends_with("operator")) {
      plain += name.substr(at);
      break;
    }
    depth += name[at] == '<' || name[at] == '[' ? 1 : 0;
    if (depth == 0) plain += name[at];
    depth -= depth > 0 && (name[at] == '>' || name[at] == ']') ? 1 : 0;
  }
  return plain == name ? "" : plain;
}

}  // namespace

std::shared_ptr<const FunctionIndex> FunctionIndex::Of(
    const std::shared_ptr<const symbols::Module>& module) {
  // Never destroyed, since planning may still run as the daemon exits.
  static auto& mutex = *new std::mutex;
  static auto& kept = *new std::deque<std::shared_ptr<const FunctionIndex>>;
  {
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find(kept, module, &FunctionIndex::module_);
    if (found != kept.end()) return *std::rotate(found, found + 1, kept.end());
  }
  auto index = std::make_shared<const FunctionIndex>(module);
  const std::lock_guard lock(mutex);
  if (kept.size() == kKeptIndexes) kept.pop_front();
  return kept.emplace_back(std::move(index));
}

FunctionIndex::FunctionIndex(std::shared_ptr<const symbols::Module> module)
    : module_(std::move(module)), debug_file_(module_->file().Reopen()) {
  if (!debug_file_) return;
  symbols::ElfFile::Symbols exported = debug_file_->DynamicSymbols();
  ReadDynamicSection(*debug_file_, exported);
  symbols_.Add(std::move(exported));
  symbols_.Add(debug_file_->StaticSymbols());
  if (!debug_file_->FindSection(".debug_info")) {
    if (auto separate = symbols::FindDebugFile(*debug_file_, module_->files(), module_->path())) {
      debug_file_ = std::move(separate);
      symbols_.Add(debug_file_->StaticSymbols());
    }
  }

  // A compiler splits pieces off a function. Its cold piece is never called, and a call that goes
  // through the whole to its other part is one call.
  std::set<std::string_view> wholes;
  for (const auto& function : symbols_.functions()) wholes.insert(function.name);
  for (const auto& function : symbols_.functions()) {
    const std::string_view symbol = function.name.substr(0, function.name.find('@'));
    const size_t part = symbol.find(".part.");
    if (symbol.find(".cold") != std::string_view::npos ||
        (part != std::string_view::npos && wholes.contains(symbol.substr(0, part))) ||
        (!functions_.empty() && functions_.back().address == function.address &&
         functions_.back().symbol == symbol)) {
      continue;
    }
    const std::string name = symbols::Demangle(symbol);
    functions_.push_back({function.address, symbol, name, PlainName(name)});
  }
}

void FunctionIndex::ReadDynamicSection(const symbols::ElfFile& file,
                                       const symbols::ElfFile::Symbols& symbols) {
  const auto segment = file.FindSegment(PT_DYNAMIC);
  if (!segment) return;
  std::map<int64_t, uint64_t> tags;
  for (const auto& entry : EntriesOf<GElf_Dyn>(file.Read(segment->p_offset, segment->p_filesz))) {
    tags.emplace(entry.d_tag, entry.d_un.d_val);
  }
  has_text_relocations_ = tags.contains(DT_TEXTREL) || (tags[DT_FLAGS] & DF_TEXTREL) != 0;

  const auto entries = EntriesOf<GElf_Sym>(symbols.entries);
  for (const auto& [table, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), {DT_RELA, DT_RELASZ}}) {
    for (const auto& relocation : EntriesOf<GElf_Rela>(file.ReadLoaded(tags[table], tags[size]))) {
      const size_t index = GELF_R_SYM(relocation.r_info);
      if (index < entries.size() && entries[index].st_shndx == SHN_UNDEF &&
          GELF_ST_TYPE(entries[index].st_info) == STT_FUNC &&
          entries[index].st_name < symbols.names.size()) {
        imports_.emplace(relocation.r_offset, &symbols.names[entries[index].st_name]);
      }
    }
  }
}

std::string_view FunctionIndex::ImportAt(uint64_t address) const {
  const auto found = imports_.find(address);
  return found == imports_.end() ? std::string_view() : found->second;
}

std::string FunctionIndex::SignatureAt(uint64_t address) const {
  const std::lock_guard lock(signatures_mutex_);
  if (!signatures_) signatures_.emplace(*debug_file_, module_->files());
  return signatures_->At(address);
}

}  // namespace tailfin::patching
