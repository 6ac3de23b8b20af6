#include "format/jfr/chunk_writer.hpp"

#include <algorithm>
#include <sstream>

#include "format/jfr/companion.hpp"
#include "format/jfr/jdk_types.hpp"
#include "format/model/type_facts.hpp"

namespace tailfin::jfr {
namespace {

// By the ids that the chunk's source gave them.
std::map<uint64_t, std::string> TypeNamesOf(const model::Constants& constants,
                                            const model::EventType& settings) {
  std::map<uint64_t, std::string> names;
  for (model::Id id = 1; id <= constants.types.count(); ++id)
    names[constants.types[id].trace_id] = DeclaredName(constants.types[id]);
  if (const std::string* const text = model::FindFact(settings, kTypeNamesFact)) {
    std::istringstream lines(*text);
    model::EventType named{.name = {}, .annotations = settings.annotations};
    for (uint64_t id = 0; lines >> id >> named.name;) names[id] = DeclaredName(named);
  }
  names.erase(0);
  return names;
}

uint64_t BlankCell(const OutputField& field, bool is_duration) {
  const bool is_time = field.scale.unit != model::Unit::kNone && !is_duration;
  return is_time ? static_cast<uint64_t>(model::kTimeNotAvailable) : 0;
}

}  // namespace

ChunkWriter::ChunkWriter(const model::Chunk& chunk, FileTypes& file, model::PeriodChooser& period,
                         model::Nanos tick_origin)
    : constants_(chunk.constants),
      file_(file),
      period_(period),
      catalog_(chunk.constants, file),
      planner_(chunk, file, catalog_),
      values_(chunk.constants, catalog_, tick_origin) {}

void ChunkWriter::Add(const model::Strings& strings, const model::EventTable& table, size_t row) {
  const EventPlan& plan = planner_.PlanFor(table.type);
  const Row cells{strings, table, row};
  const bool is_made_up = WritePublic(plan, cells);
  const bool needs_companion =
      plan.companion != nullptr && (!RepeatsLastCompanion(plan, cells) || is_made_up);
  if (plan.is_cpu_sample) {
    std::optional<model::Nanos> weight;
    if (plan.cpu_time_column) {
      weight = static_cast<model::Nanos>(table.columns[*plan.cpu_time_column][row]);
      period_.Add(*weight, constants_, table.stack(row));
    }
    WriteCompanion(plan, cells);
    samples_.Add({table.stack(row), weight, needs_companion, public_.bytes(), companion_.bytes()});
  } else {
    if (needs_companion) {
      WriteCompanion(plan, cells);
      companion_.Varint(1);
      events_.Record(companion_.bytes());
    }
    events_.Record(public_.bytes());
  }
  values_.FinishConstants();
  range_.Extend({table.start(row), table.end(row)});
}

inline void ChunkWriter::WriteCell(const EventPlan& plan, const OutputField& field, const Row& row,
                                   size_t column, Encoder& out) {
  uint64_t cell = row.table.columns[column][row.index];
  if (column == plan.type_id_column) cell = TranslateTypeId(constants_.types[row.table.type], cell);
  const bool is_string = field.kind == model::FieldKind::kString;
  values_.Write(field, cell, is_string ? row.strings[cell] : std::string_view(), out);
}

bool ChunkWriter::WritePublic(const EventPlan& plan, const Row& row) {
  const OutputType& type = *plan.run->type;
  bool is_made_up = false;
  public_.Clear();
  public_.Varint(type.ids->id);
  for (size_t index = 0; index < plan.sources.size(); ++index) {
    const auto& [column, member] = plan.sources[index];
    const OutputField& field = type.fields[index];
    if (!column) {
      values_.Write(field, BlankCell(field, index == 1 && type.event->has_duration), {}, public_);
    } else if (member) {
      values_.WriteOneMember(*field.type, *member, row.table.columns[*column][row.index], public_);
    } else if (plan.needs_stack && *column == model::kStack &&
               constants_.stacks[row.table.stack(row.index)].frames.empty()) {
      public_.Varint(values_.StandInStackKey());
      is_made_up = true;
    } else if (plan.needs_stack && *column == model::kThread &&
               row.table.thread(row.index) == model::kNone) {
      public_.Varint(values_.StandInThreadKey());
      is_made_up = true;
    } else {
      WriteCell(plan, field, row, *column, public_);
    }
  }
  return is_made_up;
}

// If it does not, the caller writes a companion, which is then the last.
bool ChunkWriter::RepeatsLastCompanion(const EventPlan& plan, const Row& row) {
  own_fields_.Clear();
  for (const size_t index : plan.own_fields)
    WriteCell(plan, plan.companion->fields[index], row, plan.columns[index], own_fields_);
  EventRun& run = *plan.run;
  if (run.companion == plan.companion && run.own_fields == own_fields_.bytes()) return true;
  const bool may_repeat = plan.may_repeat && own_fields_.size() <= kMaxRepeatedBytes;
  run.companion = may_repeat ? plan.companion : nullptr;
  if (may_repeat) run.own_fields = own_fields_.bytes();
  return false;
}

// All but the number of copies.
void ChunkWriter::WriteCompanion(const EventPlan& plan, const Row& row) {
  companion_.Clear();
  companion_.Varint(plan.companion->ids->id);
  for (size_t index = 0; index < plan.columns.size(); ++index)
    WriteCell(plan, plan.companion->fields[index], row, plan.columns[index], companion_);
}

// A type may have had to take another id in this file, or may have no events and so no id yet.
uint64_t ChunkWriter::TranslateTypeId(const model::EventType& settings, uint64_t id) {
  if (named_types_.empty()) type_names_ = TypeNamesOf(constants_, settings);
  const auto [entry, is_new] = named_types_.try_emplace(id, id);
  if (!is_new) return entry->second;
  if (const auto name = type_names_.find(id); name != type_names_.end())
    return entry->second = file_.IdsOfEvent(name->second, id).id;
  // Older recordings do not name these types. A later chunk may still bring one, with this id.
  if (id > kCheckpointRecord && id < FileTypes::kFirstOwnId) return id;
  return entry->second = file_.IdsOfEvent(UnnamedTypeName(id), id).id;
}

// Mission Control learns from jdk.ActiveSetting that there are samples, and their period.
void ChunkWriter::AddSampleSettings() {
  static const model::EventType kMarker{.name = "tailfin.AddedSettings",
                                        .label = "Added Settings",
                                        .fields = {{.name = "copies", .label = "Copies"}}};
  const OutputType& type = planner_.PublicJdkType(kActiveSettingName);
  const OutputField& last = type.fields.back();
  if (last.kind != model::FieldKind::kString || last.is_pooled) return;
  OutputType& marker = catalog_.AddEvent(kMarker, DeclareEvent(kMarker), file_.IdsOf("added"));
  marker.attributes = {{std::string(kCopiesOfAttribute), std::to_string(type.ids->id)},
                       {std::string(kAddedAttribute), "true"}};
  const uint64_t sample_id = planner_.PublicJdkType(kExecutionSampleName).ids->id;
  const auto up_to_value = [&](std::string_view setting) {
    Encoder out;
    out.Varint(type.ids->id);
    for (size_t index = 0; index + 1 < type.fields.size(); ++index) {
      const std::string& name = type.declaration.fields[index].name;
      const OutputField& field = type.fields[index];
      const uint64_t cell = index == 0                              ? range_.from
                            : name == "id" && IsInteger(field.kind) ? sample_id
                            : name == "name" && field.kind == model::FieldKind::kString ? 1
                                                                                        : 0;
      values_.Write(field, cell, setting, out);
    }
    return out;
  };
  Encoder count, records;
  count.Varint(marker.ids->id);
  values_.Write(marker.fields[0], range_.from, {}, count);
  count.Varint(2);
  records.Record(count.bytes());
  Encoder enabled = up_to_value("enabled");
  enabled.Text("true");
  records.Record(enabled.bytes());
  samples_.SetSettings(records.bytes(), up_to_value("period").bytes());
}

std::string ChunkWriter::FinishSamples(uint64_t& before) {
  if (samples_.has_weights()) AddSampleSettings();
  return samples_.Pack(constants_.stacks.count(), before);
}

void ChunkWriter::WritePools(Encoder& out) const {
  // An empty pool crashes the JDK's reader.
  const auto has_pool = [](const OutputType& type) { return type.pool_entries != 0; };
  out.Varint(std::ranges::count_if(catalog_.types(), has_pool));
  for (const OutputType& type : catalog_.types()) {
    if (!has_pool(type)) continue;
    out.Varint(type.ids->id);
    out.Varint(type.pool_entries);
    out.Bytes(type.pool.bytes());
  }
}

}  // namespace tailfin::jfr
