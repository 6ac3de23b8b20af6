#include "tools/analysis/sites.hpp"

#include <algorithm>

#include "tools/analysis/go_betweens.hpp"

namespace tailfin::analysis {
using model::FieldKind;
using model::Unit;

std::optional<size_t> FindClassField(const model::EventType& type) {
  for (const char* name : {"objectClass", "monitorClass", "parkedClass", "thrownClass", "object"}) {
    if (const auto field = type.FindField(name)) return field;
  }
  return std::nullopt;
}

// A live object is a structure that has its class.
model::Id ClassIn(const model::Constants& constants, const model::Field& field, uint64_t cell) {
  if (field.kind == FieldKind::kClass) return static_cast<model::Id>(cell);
  if (field.kind != FieldKind::kValue) return model::kNone;
  const model::Value& object = constants.values[static_cast<model::Id>(cell)];
  const std::vector<model::Field>& parts = constants.declarations[object.declaration].fields;
  const size_t part =
      std::ranges::find(parts, FieldKind::kClass, &model::Field::kind) - parts.begin();
  return part < std::min(parts.size(), object.cells.size()) ? object.cells[part] : model::kNone;
}

void Sites::Sum::Add(const Sum& other) {
  events += other.events;
  weight += other.weight;
  most = std::max(most, other.most);
  least = std::min(least, other.least);
}

void Sites::BeginChunk(const model::Chunk& chunk) {
  stacks_.emplace(chunk.constants, tree_);
  class_ids_.clear();
  census_ = censuses_.BeginChunk(chunk);
}

void Sites::Write(const model::Chunk& chunk, const model::Batch& batch) {
  for (const model::EventTable& table : batch.tables) {
    for (const exports::Measure& measure : exports::MeasuresOf(chunk.constants.types[table.type])) {
      if (measure.is_known) WriteTable(chunk, batch.strings, table, measure);
    }
  }
}

void Sites::WriteTable(const model::Chunk& chunk, const model::Strings& strings,
                       const model::EventTable& table, const exports::Measure& measure) {
  Census* const census = measure.name == "live" ? census_ : nullptr;
  Sums* const sums = census != nullptr              ? &census->sums
                     : measure.name == "alloc"      ? &allocations_
                     : measure.name == "alloc_tlab" ? &tlab_allocations_
                     : measure.name == "lock"       ? &locks_
                     : measure.name == "exceptions" ? &exceptions_
                                                    : nullptr;
  if (sums == nullptr) return;
  const model::EventType& type = chunk.constants.types[table.type];
  const auto class_field = FindClassField(type);
  const auto born_field = type.FindField("allocationTime");
  for (size_t row = 0; row < table.rows(); ++row) {
    if (!measure.Includes(chunk.constants, strings, table, row)) continue;
    int64_t time = table.duration(row);
    if (census != nullptr) {
      const model::Nanos listed = measure.ListedAt(table, row);
      if (listed < census->time) continue;
      if (listed > census->time) *census = {listed, {}};
      // Datadog dates a live object by its allocation.
      time = static_cast<int64_t>(listed - (born_field ? table.field(*born_field, row)
                                                       : static_cast<uint64_t>(table.start(row))));
    }
    const ClassId klass = class_field ? ResolveClass(chunk.constants, type.fields[*class_field],
                                                     table.field(*class_field, row))
                                      : classes_.Add(SourceName(""));
    const bool is_exception = sums == &exceptions_;
    const int64_t weight = measure.has_weight() || is_exception ? measure.Weight(table, row) : 0;
    const NodeId stack = stacks_->Resolve(table.stack(row));
    (*sums)[{is_exception ? SkipConstructors(tree_, stack, classes_[klass]) : stack, klass}].Add(
        {1, static_cast<double>(weight), time, time});
  }
}

Sites::ClassId Sites::ResolveClass(const model::Constants& constants, const model::Field& field,
                                   uint64_t cell) {
  const model::Id id = ClassIn(constants, field, cell);
  const auto [entry, is_new] = class_ids_.try_emplace(id);
  if (is_new) entry->second = classes_.Add(SourceName(constants.classes[id].name));
  return entry->second;
}

// An exception's stack begins in the constructors of its class and of those that it extends.
NodeId SkipConstructors(const CallTree& tree, NodeId stack, const std::string& thrown) {
  const std::string own_constructor = thrown + ".<init>";
  for (NodeId node = stack; tree.parent(node) != kRoot; node = tree.parent(node)) {
    const std::string& name = tree.method(tree.method_of(node)).name;
    if (name == own_constructor || name.starts_with("java.lang.Throwable.")) {
      stack = tree.parent(node);
    } else if (!name.ends_with(".<init>")) {
      break;
    }
  }
  return stack;
}

Table Sites::Tabulate(const Sums& sums, const NamePattern& pattern, std::vector<Column> columns,
                      Row (*more)(const Sum& sum)) const {
  const std::vector<bool> matches = pattern.MatchStacks(tree_);
  std::map<std::pair<MethodId, ClassId>, Sum> by_site;
  double whole = 0;
  for (const auto& [key, sum] : sums) {
    whole += sum.weight;
    if (matches[key.first]) by_site[{SiteOf(tree_, key.first), key.second}].Add(sum);
  }
  Table table{std::move(columns)};
  table.columns.insert(table.columns.begin() + 1, {"share", Unit::kFraction});
  table.columns.insert(table.columns.end(), {{"class"}, {"site"}});
  for (const auto& [key, sum] : by_site) {
    Row row{whole > 0 ? Whole(sum.weight) : Cell(), Share(sum.weight, whole), Whole(sum.events)};
    std::ranges::move(more(sum), std::back_inserter(row));
    row.insert(row.end(), {classes_[key.second], tree_.method(key.first).name});
    table.rows.push_back(std::move(row));
  }
  table.SortBy({table.columns[0].name, table.columns[2].name});
  return table;
}

Table Sites::Allocations(const NamePattern& pattern) const {
  return Tabulate(allocations_.empty() ? tlab_allocations_ : allocations_, pattern,
                  {{"bytes", Unit::kBytes}, {"samples"}}, [](const Sum&) { return Row(); });
}

Table Sites::Leaks(const NamePattern& pattern) const {
  Sums all;
  censuses_.ForEach([&](const Census& census) {
    for (const auto& [key, sum] : census.sums) all[key].Add(sum);
  });
  return Tabulate(all, pattern,
                  {{"live", Unit::kBytes},
                   {"samples"},
                   {"oldest", Unit::kNanoseconds},
                   {"youngest", Unit::kNanoseconds}},
                  [](const Sum& sum) {
                    return Row{sum.most, sum.least};
                  });
}

Table Sites::Exceptions(const NamePattern& pattern) const {
  return Tabulate(exceptions_, pattern, {{"count"}, {"samples"}}, [](const Sum&) { return Row(); });
}

Table Sites::Locks(const NamePattern& pattern) const {
  return Tabulate(locks_, pattern,
                  {{"total", Unit::kNanoseconds}, {"waits"}, {"max", Unit::kNanoseconds}},
                  [](const Sum& sum) { return Row{sum.most}; });
}

}  // namespace tailfin::analysis
