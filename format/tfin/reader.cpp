#include "format/tfin/reader.hpp"

#include <algorithm>
#include <vector>

#include "common/base/error.hpp"
#include "format/model/loss.hpp"
#include "format/model/usage.hpp"
#include "format/tfin/bounded_parser.hpp"
#include "format/tfin/checkpoint.hpp"
#include "format/tfin/chunk_spans.hpp"
#include "format/tfin/columns.hpp"
#include "format/tfin/compression.hpp"
#include "format/tfin/record.hpp"
#include "format/tfin/scanner.hpp"
#include "format/tfin/type_messages.hpp"
#include "proto/recording.pb.h"

namespace tailfin::tfin {
namespace {

template <class Message>
Message Parse(std::string_view bytes) {
  Message message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    throw Malformed("a message does not parse");
  }
  return message;
}

recording::ChunkIndex ParseIndex(std::string_view payload) {
  size_t spent = 0;
  return BoundedParser(spent).Parse<recording::ChunkIndex>(
      Decompress(Take(payload, payload.size() - sizeof(uint32_t))));
}

ChunkTotals TotalsOf(const recording::ChunkIndex& index) {
  uint64_t loss_records = 0;
  for (int type = 0; type < std::min(index.types_size(), index.events_size()); ++type) {
    if (index.types(type).name() == model::kLossTypeName) loss_records += index.events(type);
  }
  return {{index.first_event(), index.last_event()},
          {index.events().begin(), index.events().end()},
          index.dropped(),
          index.last_serial(),
          loss_records};
}

bool HasSoundPayload(const File& file, const Record& record) {
  try {
    ReadPayload(file, record);
    return true;
  } catch (const Malformed&) {
    return false;
  }
}

// 0 if the chunk has none, or its header is lost.
uint64_t PositionOf(const File& file, const Record& first) {
  try {
    if (first.header.kind != RecordKind::kChunkHeader) return 0;
    return Parse<recording::ChunkHeader>(ReadPayload(file, first)).position();
  } catch (const Malformed&) {
    return 0;
  }
}

// Their stand-ins would otherwise pass for native code at address 0.
void NameLostFrames(model::Constants& constants) {
  model::Id lost = model::kNone;
  for (model::Id id = 1; id <= constants.frames.count(); ++id) {
    if (constants.frames[id] != model::Frame()) continue;
    if (lost == model::kNone) lost = constants.methods.Add({.name = "[lost]"});
    constants.frames[id].method = lost;
  }
}

// The frames that all stacks will have once symbols are applied.
size_t CountExpandedFrames(const model::Constants& constants) {
  if (constants.symbols.count() == 0) return 0;
  std::vector<size_t> sizes(constants.frames.count() + 1, 1);
  for (model::Id id = 1; id <= constants.symbols.count(); ++id) {
    sizes[constants.symbols[id].frame] = constants.symbols[id].frames.size();
  }
  size_t count = 0;
  for (model::Id id = 1; id <= constants.stacks.count(); ++id) {
    for (const model::Id frame : constants.stacks[id].frames) count += sizes[frame];
  }
  return count;
}

struct BlockParts {
  recording::BlockSummary summary;
  std::string_view checkpoint;
  std::string_view events;

  explicit BlockParts(std::string_view payload) {
    const auto summary_size = Take<uint32_t>(payload);
    summary = Parse<recording::BlockSummary>(Take(payload, summary_size));
    checkpoint = Take(payload, summary.checkpoint_size());
    events = payload;
  }

  model::TimeRange Range() const {
    if (summary.tables().empty()) return model::TimeRange::Empty();
    return {summary.anchor(), static_cast<model::Nanos>(summary.anchor() + summary.span())};
  }
};

// Reads all constants first and the events second, since a symbol may follow the events it names.
class ChunkReader {
 public:
  ChunkReader(const File& file, const ChunkLayout& layout, const model::ReadOptions& options)
      : file_(file), layout_(layout), options_(options) {
    if (layout.has_gaps) checkpoints_.ExpectGaps(true);
    if (layout.records.back().header.kind == RecordKind::kIndex) {
      Attempt(layout.records.back(), [&](std::string_view bytes) { index_ = ParseIndex(bytes); });
    }
  }

  bool IsOutsideWindow() const {
    return index_ && !options_.window.Overlaps({index_->first_event(), index_->last_event()});
  }

  void ReadConstants() {
    const Record& first = layout_.records.front();
    if (first.header.kind == RecordKind::kChunkHeader) {
      Attempt(first,
              [&](std::string_view bytes) { header_ = Parse<recording::ChunkHeader>(bytes); });
    } else if (!layout_.has_gaps) {
      Report(first, "the chunk has no header");
    }
    if (!header_.has_process() && index_) header_ = index_->header();
    chunk_.process = Load(header_.process());
    if (chunk_.process.settings.empty()) chunk_.process.settings = options_.settings;
    for (const Record& record : layout_.records) {
      if (record.header.kind != RecordKind::kBlock) continue;
      Attempt(record,
              [&](std::string_view payload) { ReadCheckpoint(record, BlockParts(payload)); });
    }
    if (index_) Attempt(layout_.records.back(), [&](std::string_view) { UseIndex(); });
    chunk_.range = totals_.range;
  }

  void SkipBlocksBefore(uint64_t offset) {
    std::erase_if(blocks_in_window_, [&](const Record& block) { return block.offset < offset; });
  }

  void ReadEvents(model::Sink& sink, const OnCost& on_cost) {
    if (options_.strict && IsIntact()) CheckUsage();
    if (IsIntact() && sink.TakeTotals(chunk_, {totals_.events_by_type, totals_.dropped})) return;
    if (!IsIntact()) MakeStandIns();
    CompleteConstants();
    sink.BeginChunk(chunk_);
    uint64_t accounted = 0;
    for (const Record& record : blocks_in_window_) {
      if (const auto batch = ReadBatch(record)) {
        accounted += batch->rows() + model::CountDropped(chunk_.constants, *batch);
        sink.Write(chunk_, *batch);
      }
      options_.on_progress(record.end());
    }
    if (on_cost && index_ && !IsIntact()) ReportCost(accounted, on_cost);
    sink.EndChunk(chunk_);
  }

  // Reads the blocks only if the index is missing or damaged.
  ChunkSummary Summarize() {
    if (index_) return {index_->header().start(), TotalsOf(*index_)};
    ReadConstants();
    return {header_.start(), totals_};
  }

  const ChunkTotals& totals() const { return totals_; }
  std::string MakeIndex() const {
    return tfin::MakeIndex(chunk_.process, header_.start(), chunk_.constants.types, totals_);
  }

 private:
  // As far as it has been read.
  bool IsIntact() const { return !damaged_ && !layout_.has_gaps; }

  template <class UsePayload>
  void Attempt(const Record& record, UsePayload use) {
    try {
      use(ReadPayload(file_, record));
    } catch (const Malformed& malformed) {
      Report(record, malformed.what());
    }
  }

  void Report(const Record& record, const std::string& reason) {
    if (!in_sink_) checkpoints_.ExpectGaps(true);
    damaged_ = true;
    options_.on_damage({record.offset, record.size(), reason});
  }

  void ReadCheckpoint(const Record& record, const BlockParts& block) {
    if (!block.checkpoint.empty()) checkpoints_.Read(Decompress(block.checkpoint));
    const size_t known_types =
        std::max<size_t>(chunk_.constants.types.count(), index_ ? index_->types_size() : 0);
    for (const recording::TableSummary& table : block.summary.tables()) {
      if (table.type() == model::kNone || table.type() > known_types) {
        throw Malformed("the type of its events is not defined");
      }
      totals_.Count(table.type(), table.rows());
      if (table.type() <= chunk_.constants.types.count() &&
          chunk_.constants.types[table.type()].name == model::kLossTypeName) {
        totals_.loss_records += table.rows();
      }
    }
    totals_.range.Extend(block.Range());
    totals_.dropped += block.summary.dropped();
    totals_.last_serial = std::max(totals_.last_serial, block.summary.serial());
    if (options_.window.Overlaps(block.Range())) blocks_in_window_.push_back(record);
  }

  void CheckUsage() {
    model::UsageCheck check(chunk_.constants);
    for (auto block = blocks_in_window_.begin(); block != blocks_in_window_.end(); ++block) {
      std::optional<model::Batch> batch = ReadBatch(*block);
      if (!batch) {
        blocks_in_window_.erase(block);
        return;
      }
      check.Use(std::move(*batch));
    }
    if (!options_.window.Contains(chunk_.range)) return;
    for (const std::string& fault : check.Faults()) {
      options_.on_damage({layout_.records.front().offset, 0, fault});
    }
  }

  // The index restores the types that a lost block defined, and shows that a block is missing.
  void UseIndex() {
    model::Table<model::EventType>& types = chunk_.constants.types;
    for (model::Id id = 1; id <= static_cast<model::Id>(index_->types_size()); ++id) {
      if (id > types.count()) types.Add({});
      if (types[id].name.empty()) types[id] = Load(index_->types(static_cast<int>(id) - 1));
    }
    if (IsIntact() && TotalsOf(*index_).events() != totals_.events()) {
      throw Malformed("the index counts other events than the chunk holds");
    }
  }

  // What a lost block defined must have its stand-in before the sink sees the chunk.
  void MakeStandIns() {
    std::erase_if(blocks_in_window_, [&](const Record& record) { return !ReadBatch(record); });
    NameLostFrames(chunk_.constants);
  }

  // They do not change afterwards.
  void CompleteConstants() {
    checkpoints_.ExpectGaps(false);
    in_sink_ = true;
    if (CountExpandedFrames(chunk_.constants) > kMaxStackFramesPerChunk) {
      options_.on_damage({layout_.records.front().offset, 0,
                          "the chunk's symbols make more frames than the format allows"});
      chunk_.constants.symbols = {};
    }
    chunk_.constants.ApplySymbols();
  }

  // `accounted` counts the events that were read, and those that are recorded as dropped.
  void ReportCost(uint64_t accounted, const OnCost& on_cost) const {
    const ChunkTotals whole = TotalsOf(*index_);
    const uint64_t expected = whole.events() + whole.dropped;
    const bool is_known = options_.window.Contains(whole.range) && expected > accounted;
    on_cost(whole.range, is_known ? expected - accounted : 0);
  }

  std::optional<model::Batch> ReadBatch(const Record& record) {
    std::optional<model::Batch> result;
    Attempt(record, [&](std::string_view payload) {
      const BlockParts block(payload);
      std::vector<TableShape> shapes;
      for (const recording::TableSummary& table : block.summary.tables()) {
        const model::Table<model::EventType>& types = chunk_.constants.types;
        if (table.type() > types.count() || types[table.type()].name.empty() ||
            types[table.type()].fields.size() != table.fields()) {
          throw Malformed("the type of its events is not defined");
        }
        shapes.push_back({table.type(), table.rows(), table.fields()});
      }
      model::Batch batch = DecodeEvents(block.events, block.summary.anchor(), shapes);
      for (const model::EventTable& table : batch.tables) CheckCells(table, batch, block.Range());
      result = std::move(batch);
    });
    return result;
  }

  void CheckCells(const model::EventTable& table, const model::Batch& batch,
                  const model::TimeRange& range) {
    bool times_are_sound = true;
    for (size_t row = 0; row < table.rows(); ++row) {
      times_are_sound &= table.duration(row) >= 0 && table.start(row) <= table.end(row) &&
                         range.Contains({table.start(row), table.end(row)});
    }
    if (!times_are_sound) throw Malformed("an event lies outside the time of its block");

    for (size_t index = model::kThread; index < table.columns.size(); ++index) {
      const auto kind = model::KindOfColumn(chunk_.constants.types[table.type], index);
      if (kind != model::FieldKind::kString && !chunk_.constants.CountOf(kind)) continue;
      uint64_t highest = 0;
      for (const uint64_t cell : table.columns[index]) highest = std::max(highest, cell);
      if (kind == model::FieldKind::kString && highest > batch.strings.count()) {
        throw Malformed("a string is used that the block does not hold");
      }
      checkpoints_.Require(kind, highest);
    }
  }

  const File& file_;
  const ChunkLayout& layout_;
  const model::ReadOptions& options_;
  model::Chunk chunk_;
  CheckpointReader checkpoints_{chunk_.constants};
  recording::ChunkHeader header_;
  std::optional<recording::ChunkIndex> index_;
  ChunkTotals totals_;
  std::vector<Record> blocks_in_window_;
  bool damaged_ = false;
  bool in_sink_ = false;
};

}  // namespace

void Read(const File& file, uint64_t size, const model::ReadOptions& options, model::Sink& sink) {
  ReadNew(file, size, options, sink, 0);
}

void ReadWithCost(const File& file, uint64_t size, const model::ReadOptions& options,
                  model::Sink& sink, const OnCost& on_cost) {
  ReadNew(file, size, options, sink, 0, on_cost);
}

void ReadNew(const File& file, uint64_t size, const model::ReadOptions& options, model::Sink& sink,
             uint64_t first_offset, const OnCost& on_cost) {
  ReadBetween(file, 0, size, options, sink, first_offset, on_cost);
}

void ReadBetween(const File& file, uint64_t begin, uint64_t end, const model::ReadOptions& options,
                 model::Sink& sink, uint64_t first_offset, const OnCost& on_cost) {
  Scanner scanner(file, end, options, begin);
  while (const std::optional<ChunkLayout> layout = scanner.Next()) {
    options.on_chunk(layout->records.front().offset);
    ChunkReader reader(file, *layout, options);
    if (reader.IsOutsideWindow()) continue;
    reader.ReadConstants();
    reader.SkipBlocksBefore(first_offset);
    reader.ReadEvents(sink, on_cost);
  }
}

std::vector<uint64_t> FindSeams(const File& file, uint64_t size) {
  const model::ReadOptions options;
  Scanner scanner(file, size, options);
  std::vector<uint64_t> seams;
  std::optional<uint64_t> last;
  while (const std::optional<ChunkLayout> layout = scanner.Next()) {
    const uint64_t position = PositionOf(file, layout->records.front());
    if (last && (*last == 0 || position != *last + 1))
      seams.push_back(layout->records.front().offset);
    last = position;
  }
  return seams;
}

std::optional<ChunkTotals> ReadTotals(const File& file) {
  const std::optional<Record> index = FindLastIndex(file, file.Size());
  try {
    if (index) return TotalsOf(ParseIndex(ReadPayload(file, *index)));
  } catch (const Malformed&) {
    return std::nullopt;
  }
  return std::nullopt;
}

ChunkSummary Summarize(const File& file, const ChunkSpan& span) {
  const model::ReadOptions options;
  const std::optional<ChunkLayout> layout = Scanner(file, span.end, options, span.begin).Next();
  return layout ? ChunkReader(file, *layout, options).Summarize() : ChunkSummary();
}

std::optional<model::Nanos> StartOfChunk(std::string_view bytes) {
  try {
    const auto header = Take<RecordHeader>(bytes);
    if (header.kind != RecordKind::kChunkHeader) return std::nullopt;
    return Parse<recording::ChunkHeader>(Take(bytes, header.payload_size)).start();
  } catch (const Malformed&) {
    return std::nullopt;
  }
}

Sealed Seal(File& file) {
  const model::ReadOptions options;
  const uint64_t size = file.Size();
  ChunkLayout layout = Scanner(file, size, options).Next().value_or(ChunkLayout());
  // After a power loss a file may have its size and lack the last of its content.
  std::vector<Record>& records = layout.records;
  while (!records.empty() && (records.back().header.kind != RecordKind::kBlock ||
                              !HasSoundPayload(file, records.back()))) {
    records.pop_back();
  }
  const uint64_t end = records.empty() ? 0 : records.back().end();
  const std::optional<Record> next = RecordAt(file, end);
  const uint64_t torn_bytes = next && next->header.kind == RecordKind::kIndex ? 0 : size - end;
  file.Truncate(end);
  if (records.empty()) return {{}, torn_bytes};
  ChunkReader reader(file, layout, options);
  reader.ReadConstants();
  try {
    file.Write(reader.MakeIndex());
  } catch (const SystemError&) {
    file.Truncate(end);
  }
  return {reader.totals(), torn_bytes};
}

}  // namespace tailfin::tfin
