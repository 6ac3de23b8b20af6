#include "format/tfin/chunk_encoder.hpp"

#include <xxhash.h>

#include <numeric>

#include "format/model/loss.hpp"
#include "format/tfin/chunk_spans.hpp"
#include "format/tfin/compression.hpp"
#include "format/tfin/record.hpp"
#include "format/tfin/type_messages.hpp"
#include "proto/recording.pb.h"

namespace tailfin::tfin {
namespace {

recording::ChunkHeader MakeHeader(const model::Process& process, model::Nanos start) {
  recording::ChunkHeader header;
  tfin::Save(process, *header.mutable_process());
  header.set_start(start);
  return header;
}

}  // namespace

uint64_t ChunkId(const model::Process& process, model::Nanos start) {
  const uint64_t identity[] = {process.stream, process.pid, static_cast<uint64_t>(start)};
  return XXH3_64bits(identity, sizeof identity);
}

uint64_t ChunkTotals::events() const {
  return std::accumulate(events_by_type.begin(), events_by_type.end(), uint64_t{0});
}

void ChunkTotals::Count(model::Id type, uint64_t rows) {
  if (events_by_type.size() < type) events_by_type.resize(type);
  events_by_type[type - 1] += rows;
}

ChunkEncoder::ChunkEncoder(model::Process process, model::Nanos start, uint64_t position)
    : process_(std::move(process)), start_(start), position_(position) {}

std::string ChunkEncoder::Block(const model::Constants& constants, const model::Batch& batch,
                                uint64_t serial) {
  recording::BlockSummary summary;
  if (const model::TimeRange range = batch.Range(); !range.empty()) {
    summary.set_anchor(range.from);
    summary.set_span(static_cast<uint64_t>(range.to) - static_cast<uint64_t>(range.from));
    totals_.range.Extend(range);
  }
  for (const model::EventTable& table : batch.tables) {
    if (table.rows() == 0) continue;
    recording::TableSummary& entry = *summary.add_tables();
    entry.set_type(table.type);
    entry.set_rows(static_cast<uint32_t>(table.rows()));
    entry.set_fields(static_cast<uint32_t>(table.columns.size() - model::kFirstField));
    totals_.Count(table.type, table.rows());
    if (constants.types[table.type].name == model::kLossTypeName) {
      totals_.loss_records += table.rows();
    }
  }
  summary.set_dropped(model::CountDropped(constants, batch));
  summary.set_serial(serial);
  totals_.dropped += summary.dropped();
  totals_.last_serial = std::max(totals_.last_serial, serial);

  const std::string checkpoint = checkpoints_.Next(constants);
  summary.set_checkpoint_size(static_cast<uint32_t>(checkpoint.size()));

  thread_local std::string payload;  // Keeps its buffer warm from block to block.
  payload.clear();
  Append(payload, static_cast<uint32_t>(summary.ByteSizeLong()));
  summary.AppendToString(&payload);
  payload += checkpoint;
  if (summary.tables_size() != 0) EncodeEvents(batch, summary.anchor(), habits_, payload);

  const uint64_t id = ChunkId(process_, start_);
  std::string records = MakeRecord(RecordKind::kBlock, id, payload);
  if (size_ == 0) {
    recording::ChunkHeader header = MakeHeader(process_, start_);
    header.set_position(position_);
    records.insert(0, MakeRecord(RecordKind::kChunkHeader, id, header.SerializeAsString()));
  }
  size_ += records.size();
  return records;
}

std::string ChunkEncoder::Index(const model::Constants& constants) const {
  return MakeIndex(process_, start_, constants.types, totals_);
}

bool ChunkEncoder::IsCrowded(const model::Constants& constants) const {
  return checkpoints_.stack_frames() > kMaxStackFramesPerChunk / 16 ||
         std::max({constants.threads.count(), constants.methods.count(), constants.frames.count(),
                   constants.stacks.count()}) > kMaxConstantsPerTable / 16;
}

std::string MakeIndex(const model::Process& process, model::Nanos start,
                      const model::Table<model::EventType>& types, const ChunkTotals& totals) {
  recording::ChunkIndex index;
  *index.mutable_header() = MakeHeader(process, start);
  index.set_first_event(totals.range.from);
  index.set_last_event(totals.range.to);
  index.set_dropped(totals.dropped);
  index.set_last_serial(totals.last_serial);
  for (model::Id type = 1; type <= types.count(); ++type) {
    Save(types[type], *index.add_types());
    index.add_events(type <= totals.events_by_type.size() ? totals.events_by_type[type - 1] : 0);
  }
  std::string payload;
  Compress(index.SerializeAsString(), {}, payload);
  // The record ends with its own size, so that it can be found from the end of a file.
  Append(payload, static_cast<uint32_t>(sizeof(RecordHeader) + payload.size() + sizeof(uint32_t)));
  return MakeRecord(RecordKind::kIndex, ChunkId(process, start), payload);
}

}  // namespace tailfin::tfin
