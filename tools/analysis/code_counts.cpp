#include "tools/analysis/code_counts.hpp"

#include "format/model/profile_events.hpp"
#include "tools/analysis/call_tree.hpp"

namespace tailfin::analysis {

using model::FieldKind;

// A file may have a type of the same name with other fields. What it lacks reads as 0.
class CodeCounts::Row {
 public:
  Row(const model::Chunk& chunk, const model::Batch& batch, const model::EventTable& table,
      size_t index)
      : constants(chunk.constants), strings(batch.strings), table_(table), index_(index) {}

  uint64_t Cell(std::string_view name, FieldKind kind) const {
    const model::EventType& type = constants.types[table_.type];
    const auto field = type.FindField(name);
    return field && type.fields[*field].kind == kind ? table_.field(*field, index_) : 0;
  }
  bool Flag(std::string_view name) const { return Cell(name, FieldKind::kBool) != 0; }
  int32_t Int(std::string_view name) const {
    return static_cast<int32_t>(Cell(name, FieldKind::kInt));
  }
  Count CountOf(std::string_view name) const {
    const auto value = static_cast<double>(Cell(name, FieldKind::kLong));
    const int32_t every = std::max(Int("every"), 1);
    const Basis scaled = every > 1 ? Basis::kEstimated : Basis::kExact;
    return {value, value * (every - 1), Flag("partial") ? Basis::kPartial : scaled};
  }

  const model::Constants& constants;
  const model::Strings& strings;

 private:
  const model::EventTable& table_;
  size_t index_;
};

void CodeCounts::BeginChunk(const model::Chunk& chunk) {
  stream_ = chunk.process.stream;
  method_names_.assign(chunk.constants.methods.count() + 1, {});
}

void CodeCounts::Write(const model::Chunk& chunk, const model::Batch& batch) {
  static const std::map<std::string_view, Adder> kAdders{
      {model::kMethodCountsName, &CodeCounts::AddMethod},
      {model::kBranchProfileName, &CodeCounts::AddBranch},
      {model::kLoopProfileName, &CodeCounts::AddLoop},
      {model::kSwitchProfileName, &CodeCounts::AddCase},
      {model::kDirectCallsName, &CodeCounts::AddCall},
      {model::kTypeProfileName, &CodeCounts::AddType}};
  for (const model::EventTable& table : batch.tables) {
    const auto adder = kAdders.find(chunk.constants.types[table.type].name);
    if (adder == kAdders.end()) continue;
    for (size_t row = 0; row < table.rows(); ++row) {
      (this->*adder->second)({chunk, batch, table, row});
    }
  }
}

CodeCounts::NameId CodeCounts::MethodName(const model::Constants& constants, uint64_t method) {
  auto& [name, descriptor] = method_names_[method];
  if (name == kNoName) {
    name = names.Add(DescribeMethod(constants, method).name);
    descriptor = names.Add(constants.methods[method].descriptor);
  }
  return name;
}

CodeCounts::Place CodeCounts::PlaceOf(const Row& row) {
  const uint64_t method = row.Cell("method", FieldKind::kMethod);
  const NameId name = MethodName(row.constants, method);
  return {name, method_names_[method].second, row.Int("line"), row.Int("bci")};
}

void CodeCounts::AddMethod(const Row& row) {
  const Place place = PlaceOf(row);
  MethodCounts& counts = methods[{place.method, place.descriptor}];
  counts.invocations += row.CountOf("invocations");
  counts.loops += row.CountOf("loops");
}

void CodeCounts::AddBranch(const Row& row) {
  Branch& branch = branches[PlaceOf(row)];
  branch.taken += row.CountOf("taken");
  branch.not_taken += row.CountOf("notTaken");
}

void CodeCounts::AddLoop(const Row& row) { loops[PlaceOf(row)] += row.CountOf("count"); }

void CodeCounts::AddCase(const Row& row) {
  const std::string label = row.Flag("isDefault") ? "default" : std::to_string(row.Int("value"));
  switches[PlaceOf(row)][label] += row.CountOf("count");
}

void CodeCounts::AddCall(const Row& row) {
  const uint64_t target = row.Cell("target", FieldKind::kMethod);
  if (target == model::kNone) return;
  const Place place = PlaceOf(row);
  calls[{place.method, place.line, MethodName(row.constants, target)}] += row.CountOf("count");
}

void CodeCounts::AddType(const Row& row) {
  TypeSite& site = type_sites[PlaceOf(row)];
  site.kind = row.strings[row.Cell("kind", FieldKind::kString)];
  const std::string& name = row.constants.classes[row.Cell("class", FieldKind::kClass)].name;
  if (!name.empty()) {
    const NameId shown = names.Add(SourceName(name));
    std::map<NameId, uint32_t>& turns = site.turns[{stream_, shown}];
    const uint32_t turn = turns.try_emplace(names.Add(name), turns.size()).first->second;
    site.classes[{turn, shown}] += row.CountOf("count");
  } else {
    (row.Flag("other") ? site.others : site.nulls) += row.CountOf("count");
  }
  AddCall(row);
}

}  // namespace tailfin::analysis
