#include "agent/jvm/features/profile/cell_table.hpp"

#include <utility>

namespace tailfin::jvm {
namespace {

using classfile::MemberReference;
using wire::CellMeaning;
using wire::Counted;
using wire::ProfileArea;

size_t HashOf(std::string_view class_name, std::string_view method_name) {
  const std::hash<std::string_view> hash;
  return hash(class_name) * 31 + hash(method_name);
}

bool IsOfSameMethod(const CellMeaning& meaning) {
  return meaning.counted != Counted::kEntry && meaning.counted != Counted::kClass;
}

}  // namespace

uint32_t CellTable::AddMethod(const MemberReference& method, std::span<const PlannedCell> plan) {
  const std::lock_guard lock(mutex_);
  const wire::NameOffset name = AddName(method);
  std::vector<CellMeaning> meanings;
  for (const PlannedCell& cell : plan) {
    meanings.push_back(cell.meaning);
    meanings.back().method = name;
    meanings.back().target = AddName(cell.target);
  }
  const size_t hash = HashOf(method.owner, method.name);
  for (auto [known, end] = methods_.equal_range(hash); known != end; ++known) {
    if (known->second + plan.size() <= used_ &&
        std::ranges::equal(meanings, std::span(area_.cells).subspan(known->second, plan.size()), {},
                           {}, &wire::ProfileCell::meaning)) {
      return known->second;
    }
  }
  if (plan.size() > ProfileArea::kCells - used_) is_full_ = true;
  if (is_full_) return 0;
  const uint32_t first = used_;
  for (const CellMeaning& meaning : meanings) area_.cells[used_++].meaning = meaning;
  area_.used.store(used_, std::memory_order_release);
  methods_.emplace(hash, first);
  return first;
}

bool CellTable::IsSite(uint32_t cell) const {
  return cell < area_.used.load(std::memory_order_acquire) &&
         area_.cells[cell].meaning.counted == Counted::kSite;
}

MemberReference CellTable::CalledAt(uint32_t site) const {
  if (!IsSite(site) || area_.cells[site].meaning.target == 0) return {};
  const std::string_view owner = &area_.names[area_.cells[site].meaning.target];
  const std::string_view name = owner.end() + 1;
  return {owner, name, name.end() + 1};
}

uint32_t CellTable::AddClass(uint32_t site, int32_t hash, std::string_view name,
                             const MemberReference& target) {
  if (!IsSite(site)) return 0;
  const std::lock_guard lock(mutex_);
  uint32_t last = site;
  while (area_.cells[last].next != 0) {
    last = area_.cells[last].next;
    if (area_.cells[last].meaning.key == hash) return last;
  }
  CellMeaning meaning = area_.cells[site].meaning;
  meaning.counted = Counted::kClass;
  meaning.key = hash;
  meaning.klass = AddName(name);
  meaning.target = AddName(target);
  if (used_ == ProfileArea::kCells) is_full_ = true;
  if (is_full_) return site;
  const uint32_t cell = used_++;
  area_.cells[cell].meaning = meaning;
  area_.used.store(used_, std::memory_order_release);
  area_.cells[last].next.store(cell, std::memory_order_release);
  return cell;
}

uint64_t CellTable::Executions(std::string_view class_name, std::string_view method_name) {
  const std::lock_guard lock(mutex_);
  uint64_t sum = 0;
  for (auto [known, end] = methods_.equal_range(HashOf(class_name, method_name)); known != end;
       ++known) {
    sum += area_.cells[known->second].count;
    for (uint32_t cell = known->second + 1;
         cell < used_ && IsOfSameMethod(area_.cells[cell].meaning); ++cell) {
      if (area_.cells[cell].meaning.is_back_edge) sum += area_.cells[cell].count;
    }
  }
  return sum;
}

wire::NameOffset CellTable::AddName(std::string_view texts) {
  if (texts.empty()) return 0;
  if (const auto known = names_.find(texts); known != names_.end()) return known->second;
  if (texts.size() >= ProfileArea::kNameBytes - name_bytes_) is_full_ = true;
  if (is_full_) return 0;
  char* const copy = &area_.names[name_bytes_];
  names_.emplace(std::string_view(copy, texts.copy(copy, texts.size())), name_bytes_);
  return std::exchange(name_bytes_, name_bytes_ + texts.size() + 1);
}

wire::NameOffset CellTable::AddName(const MemberReference& method) {
  if (method.owner.empty()) return 0;
  std::string texts(method.owner);
  return AddName(
      texts.append(1, '\0').append(method.name).append(1, '\0').append(method.descriptor));
}

}  // namespace tailfin::jvm
