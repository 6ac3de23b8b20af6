#include "format/jfr/chunk_reader.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/text.hpp"
#include "format/model/loss.hpp"

namespace tailfin::jfr {
namespace {

using model::Id;

// A sink sees a chunk's constants before its events, and only decoding the events tells which those
// are. So decoded events wait in memory, and a chunk with more than this goes on as another.
constexpr size_t kPieceBytes = 64 << 20;
constexpr size_t kPieceConstantBytes = 32 << 20;
constexpr size_t kBatchCells = 512 << 10;
constexpr size_t kBatchText = 4 << 20;
constexpr size_t kMetadataAttempts = 4;
constexpr size_t kMaxReportsPerChunk = 100;
// Events share constants, so a few bytes may stand for many. This many are no longer a recording.
constexpr uint64_t kMaxGrowth = 1000;
constexpr uint64_t kGrowthAllowance = 32 << 20;

// Some decoded events of a chunk, and their constants.
class Piece {
 public:
  Piece(const Schema& schema, Pools& pools, const Clock& clock, uint64_t stamp)
      : values_(schema, pools, clock, stamp, chunk_.constants),
        type_ids_(schema.types().size()),
        tables_(schema.types().size()) {}

  // Throws Malformed.
  void Add(const InputType& type, std::string_view body) {
    if (batches_.empty() || batch_cells_ > kBatchCells ||
        batches_.back().strings.bytes().size() > kBatchText) {
      BeginBatch();
    }
    model::Batch& batch = batches_.back();
    Id& type_id = type_ids_[type.index];
    if (type_id == model::kNone) type_id = chunk_.constants.types.Add(type.event);
    size_t& table = tables_[type.index];
    if (table == 0) {
      batch.tables.emplace_back(type_id, type.event.fields.size());
      table = batch.tables.size();
    }
    batch_cells_ += model::kFirstField + type.fields.size();
    values_.ReadEvent(type, body, batch.tables[table - 1], batch.strings);
  }

  size_t bytes() const {
    const size_t text = batches_.empty() ? 0 : batches_.back().strings.bytes().size();
    return full_batch_bytes_ + batch_cells_ * sizeof(uint64_t) + text + values_.weight();
  }
  bool IsFull() const { return bytes() > kPieceBytes || values_.weight() > kPieceConstantBytes; }

  void Deliver(const model::Process& process, model::Sink& sink) {
    for (model::Batch& batch : batches_) {
      std::erase_if(batch.tables, [](const model::EventTable& table) { return table.rows() == 0; });
      chunk_.range.Extend(batch.Range());
    }
    if (chunk_.range.empty()) return;
    values_.Finish();
    chunk_.process = process;
    sink.BeginChunk(chunk_);
    for (model::Batch& batch : batches_) sink.Write(chunk_, std::exchange(batch, {}));
    sink.EndChunk(chunk_);
  }

 private:
  void BeginBatch() {
    full_batch_bytes_ = bytes() - values_.weight();
    batch_cells_ = 0;
    batches_.emplace_back();
    std::fill(tables_.begin(), tables_.end(), 0);
    values_.ForgetStrings();
  }

  model::Chunk chunk_;
  ValueReader values_;
  std::vector<model::Batch> batches_;
  std::vector<Id> type_ids_;    // By the index of the type.
  std::vector<size_t> tables_;  // Likewise: counted from 1 in the last batch.
  size_t batch_cells_ = 0;
  size_t full_batch_bytes_ = 0;
};

// Takes the process from the event in which a JVM describes itself.
struct ProcessFinder final : model::Sink {
  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    const model::EventTable& table = batch.tables.front();
    const model::EventType& type = chunk.constants.types[table.type];
    const auto number = [&](std::string_view name) {
      const auto field = type.FindField(name);
      return field && IsInteger(type.fields[*field].kind) ? table.field(*field, 0) : 0;
    };
    process = {.pid = static_cast<uint32_t>(number("pid")),
               .name = "java",
               .stream = number("jvmStartTime")};
  }
  model::Process process;
};

// HotSpot begins a chunk at the very moment at which it ends the one before.
bool Continues(const ChunkHeader& before, const ChunkHeader& after) {
  const uint64_t gap =
      static_cast<uint64_t>(after.start_nanos) - before.start_nanos - before.duration_nanos;
  return gap + model::kMillisecond <= 2 * model::kMillisecond && before.major == after.major &&
         before.minor == after.minor && before.ticks_per_second == after.ticks_per_second;
}

}  // namespace

ChunkReader::ChunkReader(const File& file, const ChunkHeader& header, uint64_t offset, uint64_t end,
                         const model::ReadOptions& options)
    : file_(file),
      header_(header),
      offset_(offset),
      end_(end),
      options_(options),
      is_whole_(header.is_finished && header.size == end - offset),
      records_(file, end),
      clock_(header) {}

uint64_t ChunkReader::Read(Heritage& heritage, model::Sink& sink) {
  const bool continues =
      heritage.schema && !heritage.schema->process() && Continues(heritage.header, header_);
  if (!FindSchema(continues ? &heritage : nullptr)) {
    end_ = FindChunk(file_, offset_ + 1, end_);
    options_.on_damage({offset_, end_ - offset_, schema_fault_});
    return end_;
  }
  pools_ = std::make_unique<Pools>(schema_);
  Survey();
  // What is joined to a cut chunk may happen to fill its stated size.
  if (is_whole_ && (is_damaged_ || bad_event_count_ != 0)) {
    const uint64_t next = FindChunk(file_, offset_ + ChunkHeader::kSize, end_);
    if (next != end_)
      return ChunkReader(file_, header_, offset_, next, options_).Read(heritage, sink);
  }
  if (continues) pools_->FallBackOn(heritage.pools.get());
  FindProcess(heritage, continues);
  if (options_.window.Overlaps(range_) && !OfferTotals(sink)) ReadEvents(sink);
  TellDamage();
  pools_->FallBackOn(nullptr);
  model::TimeRange life = range_;
  if (process_ == heritage.process) life.Extend(heritage.life);
  heritage = {header_, schema_, std::move(pools_), process_, life};
  return end_;
}

// A JVM writes its metadata again whenever that grows, and updates the header only afterwards.
bool ChunkReader::FindSchema(const Heritage* heritage) {
  const uint64_t stated = header_.metadata < end_ - offset_ ? offset_ + header_.metadata : end_;
  if (is_whole_ && TryMetadataAt(stated)) return true;
  std::vector<uint64_t> found;
  for (auto record = records_.At(offset_ + ChunkHeader::kSize); record;
       record = records_.At(record->offset + record->size)) {
    if (record->type != kMetadataRecord) continue;
    if (found.size() == kMetadataAttempts) found.erase(found.begin());
    found.push_back(record->offset);
  }
  found.insert(std::upper_bound(found.begin(), found.end(), stated), stated);
  if (std::any_of(found.rbegin(), found.rend(), [&](uint64_t at) { return TryMetadataAt(at); }))
    return true;
  // Before version 14, a JVM writes its metadata only when it finishes the chunk.
  if (heritage != nullptr && !is_whole_) schema_ = heritage->schema;
  return schema_ != nullptr;
}

bool ChunkReader::TryMetadataAt(uint64_t offset) {
  const std::optional<Record> record = records_.At(offset);
  if (!record || record->type != kMetadataRecord) return false;
  try {
    schema_ = std::make_shared<Schema>(record->body);
  } catch (const Malformed& malformed) {
    schema_fault_ = malformed.what();
  }
  return schema_ != nullptr;
}

void ChunkReader::Survey() {
  counts_.resize(schema_->types().size());
  first_at_.resize(schema_->types().size());
  uint64_t at = offset_ + ChunkHeader::kSize;
  bool ends_well = true;
  EventJoiner joiner(*schema_);
  while (at < end_) {
    const uint64_t from = at;
    while (const std::optional<Record> record = records_.At(at)) {
      Survey(*record, joiner);
      at += record->size;
    }
    stretches_.push_back({from, at});
    if (at == end_) break;
    const uint64_t broken = std::exchange(at, Resume(at));
    ends_well = at != end_;
    const bool is_tail = !ends_well && !is_whole_;
    Report(broken, at,
           !is_tail              ? "these bytes are not a record"
           : header_.is_finished ? "the chunk is cut short"
                                 : "the chunk was never finished");
  }
  if (ends_well && !is_whole_) {
    Report(end_, end_,
           header_.is_finished ? "the chunk is cut short" : "the chunk was never finished");
  }
}

void ChunkReader::Survey(const Record& record, EventJoiner& joiner) {
  try {
    if (record.type == kCheckpointRecord) return pools_->Add(record.body);
    if (record.type == kMetadataRecord) return;
    const InputType* const type = EventTypeOf(record);
    if (type == nullptr) throw Malformed("an event has a type that the metadata lacks");
    Cursor in(record.body);
    const auto start = static_cast<int64_t>(in.Varint());
    range_.Extend(
        clock_.Span(start, type->event.has_duration ? static_cast<int64_t>(in.Varint()) : 0));
    const InputType* const recorded = joiner.Take(*type, record.body);
    if (recorded != nullptr && counts_[recorded->index]++ == 0)
      first_at_[recorded->index] = record.offset;
  } catch (const Malformed& malformed) {
    if (record.type == kCheckpointRecord) {
      Report(record.offset, record.offset + record.size, malformed.what());
    } else if (EventTypeOf(record) == nullptr) {
      if (bad_event_count_++ == 0) bad_events_ = {record.offset, 0, malformed.what()};
      bad_events_.size += record.size;
    } else {
      is_damaged_ = true;  // ReadEvents meets it again and reports it.
    }
  }
}

const InputType* ChunkReader::EventTypeOf(const Record& record) const {
  if (record.type <= kCheckpointRecord) return nullptr;
  const InputType* const type = schema_->Find(record.type);
  return type != nullptr && !type->fields.empty() && type->fields[0].slot == Slot::kStart ? type
                                                                                          : nullptr;
}

// Records have no marks to search for, but the header and the checkpoints point to some.
std::vector<uint64_t> ChunkReader::Landmarks() {
  std::vector<uint64_t> landmarks;
  if (header_.metadata < end_ - offset_) landmarks.push_back(offset_ + header_.metadata);
  uint64_t at = header_.last_checkpoint < end_ - offset_ ? offset_ + header_.last_checkpoint : end_;
  for (uint64_t later = end_; at > offset_ && at < later;) {
    const std::optional<Record> record = records_.At(at);
    if (!record || record->type != kCheckpointRecord || record->size > later - at) break;
    landmarks.push_back(later = at);
    try {
      Cursor in(record->body);
      for (int skipped = 0; skipped < 2; ++skipped) in.Varint();  // Its time and duration.
      at += in.Varint();
    } catch (const Malformed&) {
      break;
    }
  }
  std::sort(landmarks.begin(), landmarks.end());
  return landmarks;
}

uint64_t ChunkReader::Resume(uint64_t broken) {
  if (!landmarks_) landmarks_ = Landmarks();
  const auto next = std::upper_bound(landmarks_->begin(), landmarks_->end(), broken);
  return next != landmarks_->end() ? *next : end_;
}

void ChunkReader::FindProcess(const Heritage& heritage, bool continues) {
  // With `jfrsync`, async-profiler appends chunks that name no process to those of the JVM.
  const bool is_beside =
      heritage.schema && !heritage.schema->process() && heritage.life.Overlaps(range_) &&
      std::ranges::any_of(schema_->types(),
                          [](const InputType& type) { return type.name.starts_with("profiler."); });
  if (continues || is_beside) process_ = heritage.process;
  if (const std::optional<model::Process>& stated = schema_->process()) {
    process_ = *stated;
    return;
  }
  const auto type =
      std::find_if(schema_->types().begin(), schema_->types().end(), [&](const InputType& t) {
        return counts_[t.index] != 0 && t.event.name.ends_with("jdk.JVMInformation");
      });
  if (type == schema_->types().end()) return;
  const std::optional<Record> record = records_.At(first_at_[type->index]);
  if (!record) return;
  try {
    Piece piece(*schema_, *pools_, clock_, 1);
    piece.Add(*type, record->body);
    ProcessFinder finder;
    piece.Deliver({}, finder);
    process_ = finder.process;
  } catch (const Malformed&) {
    is_damaged_ = true;  // ReadEvents meets it again and reports it.
  }
}

bool ChunkReader::OfferTotals(model::Sink& sink) {
  if (is_damaged_ || bad_event_count_ != 0) return false;
  model::Chunk chunk{.process = process_, .range = range_, .constants = {}};
  model::Totals totals;
  for (const InputType& type : schema_->types()) {
    if (counts_[type.index] == 0) continue;
    // How much was lost is in the events' fields.
    if (type.event.name == model::kLossTypeName) return false;
    chunk.constants.types.Add({.name = type.event.name});
    totals.events_by_type.push_back(counts_[type.index]);
  }
  return sink.TakeTotals(chunk, totals);
}

void ChunkReader::ReadEvents(model::Sink& sink) {
  const uint64_t budget = kGrowthAllowance + kMaxGrowth * (end_ - offset_);
  uint64_t spent = 0;
  uint64_t stamp = 1;
  EventJoiner joiner(*schema_);
  auto piece = std::make_unique<Piece>(*schema_, *pools_, clock_, ++stamp);
  for (const auto& [from, to] : stretches_) {
    for (uint64_t at = from; at < to;) {
      const std::optional<Record> record = records_.At(at);
      if (!record || spent + piece->bytes() > budget) {
        Report(at, end_,
               record ? "the chunk's events repeat more data than Tailfin allows"
                      : "the file changed while it was read");
        return piece->Deliver(process_, sink);
      }
      at += record->size;
      const InputType* const type = EventTypeOf(*record);
      if (type == nullptr) continue;
      try {
        const InputType* const recorded = joiner.Take(*type, record->body);
        if (recorded == nullptr) continue;
        piece->Add(*recorded, recorded == type ? record->body : joiner.Join(*type, record->body));
      } catch (const Malformed& malformed) {
        if (bad_event_count_++ == 0) bad_events_ = {record->offset, 0, malformed.what()};
        bad_events_.size += record->size;
      }
      if (!piece->IsFull()) continue;
      spent += piece->bytes();
      piece->Deliver(process_, sink);
      piece.reset();
      piece = std::make_unique<Piece>(*schema_, *pools_, clock_, ++stamp);
      options_.on_progress(at);
    }
  }
  piece->Deliver(process_, sink);
}

void ChunkReader::Report(uint64_t from, uint64_t to, const std::string& reason) {
  is_damaged_ = true;
  if (damage_.size() == kMaxReportsPerChunk) {
    damage_.back().size += to - from;
  } else {
    damage_.push_back({from, to - from, reason});
  }
}

void ChunkReader::TellDamage() {
  for (const model::Damage& damage : damage_) options_.on_damage(damage);
  if (bad_event_count_ == 0) return;
  if (bad_event_count_ > 1) {
    bad_events_.reason += fmt::format(", and {} in the chunk cannot be read",
                                      Counted(bad_event_count_ - 1, "more event"));
  }
  options_.on_damage(bad_events_);
}

}  // namespace tailfin::jfr
