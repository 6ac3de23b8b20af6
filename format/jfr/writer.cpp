#include "format/jfr/writer.hpp"

#include <algorithm>
#include <ctime>
#include <optional>

#include "common/base/file.hpp"
#include "format/jfr/reader.hpp"
#include "format/jfr/type_preview.hpp"
#include "format/jfr/value_writer.hpp"

namespace tailfin::jfr {
namespace {

using model::Nanos;

// A chunk is put together in memory, here and in the JDK's tools.
constexpr size_t kChunkSize = 12 << 20;
// Tick 0 lies this far before the first event, since a negative number takes nine bytes.
constexpr uint64_t kTickHeadroom = uint64_t{1} << 41;

// Mission Control refuses an unknown element but not an unknown attribute, so the process goes
// here.
Element DescribeRegion(const model::Process& process, Nanos time) {
  const time_t second = time / model::kSecond;
  tm calendar{};
  localtime_r(&second, &calendar);
  return {"region",
          {{"locale", "en_US"},
           {"gmtOffset", std::to_string(calendar.tm_gmtoff * 1000)},
           {"pid", std::to_string(process.pid)},
           {"process", process.name},
           {"host", process.host},
           {"container", process.container},
           {"settings", process.settings},
           {"stream", std::to_string(process.stream)}}};
}

// Holds bytes back, in a temporary file once they are many.
class Spool {
 public:
  void Write(std::string_view bytes) {
    if (!file_ && memory_.size() + bytes.size() > kChunkSize) file_ = File::Temporary();
    file_ ? file_->Write(bytes) : static_cast<void>(memory_ += bytes);
  }

  void CopyTo(Output& output) const {
    constexpr size_t kStep = 1 << 20;
    output.Write(memory_);
    for (uint64_t at = 0; file_ && at < file_->Size(); at += kStep)
      output.Write(file_->Read(at, kStep));
  }

 private:
  std::string memory_;
  std::optional<File> file_;
};

class Writer final : public model::Sink {
 public:
  explicit Writer(Output& output) : output_(output) {}

  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    for (const model::EventTable& table : batch.tables) {
      const std::vector<size_t> columns = ColumnsOf(chunk.constants.types[table.type]);
      for (size_t row = 0; row < table.rows(); ++row) {
        if (!tick_origin_) tick_origin_ = static_cast<Nanos>(table.start(row) - kTickHeadroom);
        if (!open_) open_.emplace(chunk.constants, ids_, *tick_origin_);
        WriteEvent(*open_, batch.strings, table, columns, row);
        if (events_.size() + open_->values.pool_bytes() > kChunkSize) EndChunk(chunk);
      }
    }
  }

  void EndChunk(const model::Chunk& chunk) override {
    if (!open_) return;
    const model::TimeRange range = open_->range;
    ChunkHeader header{.start_nanos = range.from, .ticks_per_second = model::kSecond};
    // Mission Control silently drops a chunk that starts in the same nanosecond as another.
    while (!starts_.insert(header.start_nanos).second)
      header.start_nanos = Minus(header.start_nanos, 1);
    header.duration_nanos = Minus(range.to, header.start_nanos);
    header.start_ticks = Minus(header.start_nanos, tick_origin_.value_or(0));

    open_->catalog.AddCompanions();
    Encoder checkpoint;
    WriteCheckpoint(open_->catalog, header, checkpoint);
    Element root{
        "root", {}, {open_->catalog.Describe(), DescribeRegion(chunk.process, range.from)}};
    if (first_) {
      AddLaterTypes(root.children[0], first_->root.children[0]);
      later_.Write(Front(++later_chunks_, root, header, checkpoint.size(), events_.size()));
      later_.Write(checkpoint.bytes());
      later_.Write(events_.bytes());
    } else {
      first_ = {header, std::move(root), std::string(checkpoint.bytes()),
                std::string(events_.bytes())};
    }
    events_.Clear();
    open_.reset();
  }

  void Finish() override {
    if (!first_) return;
    output_.Write(
        Front(0, first_->root, first_->header, first_->checkpoint.size(), first_->events.size()));
    output_.Write(first_->checkpoint);
    output_.Write(first_->events);
    later_.CopyTo(output_);
  }

 private:
  struct OpenChunk {
    OpenChunk(const model::Constants& constants, FileIds& ids, Nanos tick_origin)
        : catalog(constants, ids), values(constants, catalog, tick_origin) {}

    TypeCatalog catalog;
    ValueWriter values;
    model::TimeRange range = model::TimeRange::Empty();
  };

  // It waits for the end, when all types are known.
  struct FirstChunk {
    ChunkHeader header;
    Element root;
    std::string checkpoint;
    std::string events;
  };

  static Nanos Minus(Nanos a, Nanos b) { return static_cast<Nanos>(static_cast<uint64_t>(a) - b); }

  // The column behind each field of the type in the catalog.
  static std::vector<size_t> ColumnsOf(const model::EventType& type) {
    std::vector<size_t> columns{model::kStart};
    if (type.has_duration) columns.push_back(model::kDuration);
    if (!type.thread_field.empty()) columns.push_back(model::kThread);
    if (type.has_stack) columns.push_back(model::kStack);
    for (size_t index = 0; index < type.fields.size(); ++index)
      columns.push_back(model::kFirstField + index);
    return columns;
  }

  void WriteEvent(OpenChunk& open, const model::Strings& strings, const model::EventTable& table,
                  const std::vector<size_t>& columns, size_t row) {
    const OutputType& type = open.catalog.Event(table.type);
    record_.Clear();
    record_.Varint(type.ids->id);
    for (size_t index = 0; index < columns.size(); ++index) {
      const OutputField& field = type.fields[index];
      const uint64_t cell = table.columns[columns[index]][row];
      const bool is_string = field.kind == model::FieldKind::kString;
      open.values.Write(field, cell, is_string ? strings[cell] : std::string_view(), record_);
    }
    events_.Record(record_.bytes());
    open.values.FinishConstants();
    open.range.Extend({table.start(row), table.end(row)});
  }

  void BeginRecord(uint64_t type, const ChunkHeader& header) {
    record_.Clear();
    record_.Varint(type);
    record_.Varint(header.start_ticks);
    record_.Varint(0);  // Its duration.
  }

  // The JDK reads a chunk's metadata only if its id differs from that of the chunk before.
  void WriteMetadata(uint64_t position, const Element& root, const ChunkHeader& header,
                     Encoder& out) {
    BeginRecord(kMetadataRecord, header);
    record_.Varint(kFirstMetadataId + position);
    WriteElements(root, record_);
    out.Record(record_.bytes());
  }

  // The header and the metadata. With the definitions first, what is left of a cut file is still
  // readable.
  std::string Front(uint64_t position, const Element& root, ChunkHeader header, size_t checkpoint,
                    size_t events) {
    Encoder metadata;
    WriteMetadata(position, root, header, metadata);
    header.metadata = ChunkHeader::kSize;
    header.last_checkpoint = ChunkHeader::kSize + metadata.size();
    header.size = header.last_checkpoint + checkpoint + events;
    return std::string(header.Serialize()).append(metadata.bytes());
  }

  void WriteCheckpoint(const TypeCatalog& catalog, const ChunkHeader& header, Encoder& out) {
    BeginRecord(kCheckpointRecord, header);
    record_.Varint(0);  // The distance to an earlier checkpoint.
    record_.Byte(0);    // Its kind.
    // An empty pool crashes the JDK's reader.
    const auto has_pool = [](const OutputType& type) { return type.pool_entries != 0; };
    record_.Varint(std::count_if(catalog.types().begin(), catalog.types().end(), has_pool));
    for (const OutputType& type : catalog.types()) {
      if (!has_pool(type)) continue;
      record_.Varint(type.ids->id);
      record_.Varint(type.pool_entries);
      record_.Bytes(type.pool.bytes());
    }
    out.Record(record_.bytes());
  }

  Output& output_;
  FileIds ids_;
  std::optional<Nanos> tick_origin_;  // One for the file: the JDK keeps the first chunk's clock.
  std::unordered_set<Nanos> starts_;
  uint64_t later_chunks_ = 0;
  std::optional<OpenChunk> open_;
  std::optional<FirstChunk> first_;
  Spool later_;
  Encoder events_, record_;
};

}  // namespace

std::unique_ptr<model::Sink> MakeWriter(Output& output) { return std::make_unique<Writer>(output); }

}  // namespace tailfin::jfr
