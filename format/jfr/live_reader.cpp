#include "format/jfr/live_reader.hpp"

#include <algorithm>

namespace tailfin::jfr {
namespace {

constexpr size_t kLiveBatchCells = 256 << 10;
constexpr size_t kLiveBatchText = 4 << 20;
constexpr size_t kMostConstantBytes = 16 << 20;

// Gives how many records were malformed, counting a broken rest as one.
template <class Visit>
uint64_t ForEachRecord(RecordReader& records, uint64_t& at, uint64_t end, const Visit& visit) {
  uint64_t malformed = 0;
  while (at < end) {
    const std::optional<Record> record = records.At(at);
    at = record ? at + record->size : end;
    try {
      if (!record) throw Malformed("these bytes are not a record");
      visit(*record);
    } catch (const Malformed&) {
      ++malformed;
    }
  }
  return malformed;
}

}  // namespace

std::optional<ChunkHeader> ReadLiveHeader(const File& file) {
  constexpr size_t kStateAt = 64;
  constexpr char kChanging = '\xFF';
  const std::string bytes = file.Read(0, ChunkHeader::kSize);
  const std::optional<ChunkHeader> header = ChunkHeader::Parse(bytes);
  const bool is_sound = header && header->ticks_per_second > 0 && bytes[kStateAt] != kChanging &&
                        bytes == file.Read(0, ChunkHeader::kSize);
  return is_sound ? header : std::nullopt;
}

void LiveReader::Open(File file) {
  receiver_.ForgetConstants();
  values_.reset();
  if (pools_) pools_->FallBackOn(nullptr);
  previous_pools_ = std::move(pools_);
  file_ = std::move(file);
  schema_at_ = 0;
  events_until_ = ChunkHeader::kSize;
}

// The JVM writes its metadata again whenever that grows.
bool LiveReader::LoadSchema(RecordReader& records, uint64_t offset) {
  const std::optional<Record> record = records.At(offset);
  if (!record || record->type != kMetadataRecord) return false;
  try {
    schema_ = std::make_shared<Schema>(record->body);
  } catch (const Malformed&) {
    return false;
  }
  pools_ = std::make_unique<Pools>(schema_);
  pools_->FallBackOn(previous_pools_.get());
  schema_at_ = offset;
  constants_until_ = ChunkHeader::kSize;
  RenewConstants();
  return true;
}

void LiveReader::RenewConstants() {
  receiver_.ForgetConstants();
  constants_ = {};
  values_.emplace(*schema_, *pools_, clock_, ++stamp_, constants_);
  type_ids_.assign(schema_->types().size(), model::kNone);
}

uint64_t LiveReader::Read(const ChunkHeader& header, const Clock& clock) {
  if (header.metadata == 0 || header.size <= events_until_) return 0;
  RecordReader records(*file_, header.size);
  if (header.metadata != schema_at_ && !LoadSchema(records, header.metadata)) {
    events_until_ = header.size;
    return 1;
  }
  clock_ = clock;
  const uint64_t bad_checkpoints =
      ForEachRecord(records, constants_until_, header.size, [&](const Record& record) {
        if (record.type == kCheckpointRecord) pools_->Add(record.body);
      });
  const uint64_t bad_events =
      ForEachRecord(records, events_until_, header.size, [&](const Record& record) {
        if (record.type <= kCheckpointRecord) return;
        const InputType* const type = schema_->Find(record.type);
        if (type == nullptr || type->fields.empty() || type->fields[0].slot != Slot::kStart) {
          throw Malformed("an event has a type that the metadata lacks");
        }
        AddEvent(*type, record.body);
      });
  Deliver();
  return bad_checkpoints + bad_events;
}

void LiveReader::AddEvent(const InputType& type, std::string_view body) {
  Cursor in(body);
  const auto start = static_cast<int64_t>(in.Varint());
  const auto duration = static_cast<int64_t>(type.event.has_duration ? in.Varint() : 0);
  if (!receiver_.Wants(type.event, clock_.Span(start, duration))) return;
  const bool is_heavy = values_->weight() > kMostConstantBytes;
  if (is_heavy || batch_cells_ > kLiveBatchCells || batch_.strings.bytes().size() > kLiveBatchText)
    Deliver();
  if (is_heavy) RenewConstants();

  model::Id& id = type_ids_[type.index];
  if (id == model::kNone) id = constants_.types.Add(type.event);
  auto table = std::ranges::find(batch_.tables, id, &model::EventTable::type);
  if (table == batch_.tables.end())
    table = batch_.tables.emplace(table, id, type.event.fields.size());
  batch_cells_ += table->columns.size();
  values_->ReadEvent(type, body, *table, batch_.strings);
}

void LiveReader::Deliver() {
  model::Batch batch = std::exchange(batch_, {});
  batch_cells_ = 0;
  values_->ForgetStrings();
  std::erase_if(batch.tables, [](const model::EventTable& table) { return table.rows() == 0; });
  if (batch.tables.empty()) return;
  values_->Finish();
  receiver_.Take(constants_, batch);
}

}  // namespace tailfin::jfr
