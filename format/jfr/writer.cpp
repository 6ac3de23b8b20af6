#include "format/jfr/writer.hpp"

#include <ctime>
#include <deque>
#include <optional>

#include "common/base/error.hpp"
#include "common/base/spool.hpp"
#include "format/jfr/chunk_writer.hpp"
#include "format/jfr/companion.hpp"
#include "format/jfr/jdk_types.hpp"
#include "format/jfr/reader.hpp"

namespace tailfin::jfr {
namespace {

using model::Nanos;

// A chunk is put together in memory, here and in the JDK's tools.
constexpr size_t kChunkSize = 12 << 20;
// Tick 0 lies this far before the first event, since a negative number takes nine bytes.
constexpr uint64_t kTickHeadroom = uint64_t{1} << 41;

Nanos Minus(Nanos a, Nanos b) { return static_cast<Nanos>(static_cast<uint64_t>(a) - b); }

// Mission Control refuses an unknown element but not an unknown attribute, so the process goes
// here.
Element DescribeRegion(const model::Process& process, Nanos time) {
  const time_t second = time / model::kSecond;
  tm calendar{};
  localtime_r(&second, &calendar);
  std::string labels;  // No value has a line break.
  for (const auto& [key, value] : process.labels)
    labels += settings::FormatLabel(key, value) + '\n';
  return {"region",
          {{"locale", "en_US"},
           {"gmtOffset", std::to_string(calendar.tm_gmtoff * 1000)},
           {"pid", std::to_string(process.pid)},
           {"process", process.name},
           {"host", process.host},
           {"container", process.container},
           {"settings", process.settings},
           {"program", process.program},
           {"parent", std::to_string(process.parent)},
           {"labels", labels},
           {"stream", std::to_string(process.stream)}}};
}

Encoder BeginRecord(uint64_t type, const ChunkHeader& header) {
  Encoder record;
  record.Varint(type);
  record.Varint(header.start_ticks);
  record.Varint(0);  // Its duration.
  return record;
}

// No chunk is complete before the last event: the first must declare the types of all, and the
// period of the samples is one for the file. So the parts of each wait in a spool.
class Writer final : public model::Sink {
 public:
  explicit Writer(Output& output) : output_(output) {}

  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    for (const model::EventTable& table : batch.tables) {
      for (size_t row = 0; row < table.rows(); ++row) {
        if (!tick_origin_) tick_origin_ = static_cast<Nanos>(table.start(row) - kTickHeadroom);
        if (!open_) open_.emplace(chunk, types_, period_, *tick_origin_);
        open_->Add(batch.strings, table, row);
        if (open_->size() > kChunkSize) EndChunk(chunk);
      }
    }
  }

  void EndChunk(const model::Chunk& chunk) override {
    if (!open_) return;
    WaitingChunk& waiting = chunks_.emplace_back();
    waiting.header = MakeHeader(open_->range());
    waiting.samples = spool_.Write(open_->FinishSamples(cpu_time_));
    waiting.events = spool_.Write(open_->events());
    waiting.checkpoint = spool_.Write(MakeCheckpoint(waiting.header).bytes());

    Element root{
        "root", {}, {open_->Describe(), DescribeRegion(chunk.process, open_->range().from)}};
    types_.RememberDescriptions(root.children[0]);
    std::string recorded_ids;
    for (const auto& [recorded, id] : open_->named_types()) {
      waiting.named_types.push_back(id);
      if (id != recorded) recorded_ids += std::to_string(id) + ' ' + std::to_string(recorded) + ' ';
    }
    if (!recorded_ids.empty())
      root.children[1].attributes.emplace_back(kRecordedIdsAttribute, recorded_ids);
    Encoder tree;
    WriteElements(root, tree);
    waiting.metadata = spool_.Write(tree.bytes());
    open_.reset();
  }

  void Finish() override {
    if (chunks_.empty()) return;
    DescribeTypesWithoutEvents();
    // `jfr view` knows only the types of a file's first chunk.
    for (const uint64_t id : types_.EventIds()) chunks_.front().named_types.push_back(id);
    const Nanos period = period_.Choose();
    for (size_t position = 0; position < chunks_.size(); ++position) WriteChunk(position, period);
  }

 private:
  struct WaitingChunk {
    ChunkHeader header;
    Spool::Place metadata, checkpoint, events, samples;
    std::vector<uint64_t>
        named_types;  // It must declare these, whether it has their events or not.
  };

  ChunkHeader MakeHeader(const model::TimeRange& range) {
    ChunkHeader header{.start_nanos = range.from, .ticks_per_second = model::kSecond};
    // Mission Control silently drops a chunk that starts in the same nanosecond as another.
    while (!starts_.insert(header.start_nanos).second)
      header.start_nanos = Minus(header.start_nanos, 1);
    header.duration_nanos = Minus(range.to, header.start_nanos);
    header.start_ticks = Minus(header.start_nanos, tick_origin_.value_or(0));
    return header;
  }

  Encoder MakeCheckpoint(const ChunkHeader& header) const {
    Encoder content = BeginRecord(kCheckpointRecord, header);
    content.Varint(0);  // The distance to an earlier checkpoint.
    content.Byte(0);    // Its kind.
    open_->WritePools(content);
    Encoder record;
    record.Record(content.bytes());
    return record;
  }

  // Mission Control fails on a setting of an undeclared type, and `jfr view` on a join with one.
  void DescribeTypesWithoutEvents() {
    for (const WaitingChunk& chunk : chunks_) {
      for (const uint64_t id : chunk.named_types) {
        if (types_.EventNameOf(id) == nullptr) types_.IdsOfEvent(UnnamedTypeName(id), id);
      }
    }
    types_.IdsOfEvent("jdk.Shutdown");  // `jfr view recording` asks for it in every file.
    for (const uint64_t id : types_.EventIds()) {
      for (const std::string& name : TypesViewedWith(*types_.EventNameOf(id)))
        types_.IdsOfEvent(name);
    }
    const model::Constants no_constants;
    std::deque<model::EventType> bare_types;
    TypeCatalog catalog(no_constants, types_);
    for (const uint64_t id : types_.EventIds()) {
      if (types_.IsDescribed(id)) continue;
      const std::string& name = *types_.EventNameOf(id);
      const model::EventType* type = FindJdkType(name);
      if (type == nullptr) {
        type = &bare_types.emplace_back(
            model::EventType{.name = name, .annotations = {WithValue("jdk.jfr.Label", name)}});
      }
      catalog.AddEvent(*type, DeclareEvent(*type), types_.IdsOfEvent(name));
    }
    types_.RememberDescriptions(catalog.Describe());
  }

  Encoder MakeMetadata(size_t position) const {
    const WaitingChunk& chunk = chunks_[position];
    Encoder content = BeginRecord(kMetadataRecord, chunk.header);
    // The JDK reads a chunk's metadata only if its id differs from that of the chunk before.
    content.Varint(kFirstMetadataId + position);
    const std::string tree = spool_.Read(chunk.metadata);
    if (chunk.named_types.empty()) {
      content.Bytes(tree);
    } else {
      Element root = ReadOwnElements(tree);
      types_.Lend(chunk.named_types, root.children[0]);
      WriteElements(root, content);
    }
    Encoder record;
    record.Record(content.bytes());
    return record;
  }

  static Element ReadOwnElements(std::string_view tree) {
    try {
      Cursor in(tree);
      return ReadElements(in);
    } catch (const Malformed&) {
      throw Error("there are too many event types for a .jfr file; choose some with --events");
    }
  }

  // With the definitions first, what is left of a cut file is still readable.
  void WriteChunk(size_t position, Nanos period) {
    const WaitingChunk& chunk = chunks_[position];
    const Encoder metadata = MakeMetadata(position);
    Encoder samples;
    CpuSamples::Unpack(spool_.Read(chunk.samples), period, samples);
    ChunkHeader header = chunk.header;
    header.metadata = ChunkHeader::kSize;
    header.last_checkpoint = ChunkHeader::kSize + metadata.size();
    header.size =
        header.last_checkpoint + chunk.checkpoint.size + chunk.events.size + samples.size();
    output_.Write(header.Serialize());
    output_.Write(metadata.bytes());
    output_.Write(spool_.Read(chunk.checkpoint));
    output_.Write(spool_.Read(chunk.events));
    output_.Write(samples.bytes());
  }

  Output& output_;
  FileTypes types_;
  model::PeriodChooser period_;
  uint64_t cpu_time_ = 0;             // Of the samples in the chunks that have ended.
  std::optional<Nanos> tick_origin_;  // One for the file: the JDK keeps the first chunk's clock.
  std::unordered_set<Nanos> starts_;
  std::optional<ChunkWriter> open_;
  std::vector<WaitingChunk> chunks_;
  Spool spool_;
};

}  // namespace

std::unique_ptr<model::Sink> MakeWriter(Output& output) { return std::make_unique<Writer>(output); }

}  // namespace tailfin::jfr
