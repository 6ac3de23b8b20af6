#include "format/tfin/writer.hpp"

#include "common/base/string_output.hpp"
#include "format/model/constant_copier.hpp"
#include "format/tfin/chunk_encoder.hpp"
#include "format/tfin/reader.hpp"

namespace tailfin::tfin {
namespace {

// Larger blocks gain little, and damage costs a whole one.
constexpr size_t kPackedBlockBytes = 1 << 20;
constexpr uint64_t kPackedBlockTime = 10 * model::kSecond;

size_t BytesOf(const model::Batch& batch) {
  size_t bytes = batch.strings.bytes().size() + batch.strings.count() * sizeof(uint32_t);
  for (const model::EventTable& table : batch.tables) {
    bytes += table.rows() * table.columns.size() * sizeof(uint64_t);
  }
  return bytes;
}

void Join(model::Batch& joined, model::Batch more, const model::Constants& constants) {
  if (joined.tables.empty()) {
    joined = std::move(more);
    return;
  }
  const uint32_t strings_before = joined.strings.count();
  for (uint32_t index = 1; index <= more.strings.count(); ++index) {
    joined.strings.Add(more.strings[index]);
  }
  for (const model::EventTable& table : more.tables) {
    auto same = std::ranges::find(joined.tables, table.type, &model::EventTable::type);
    if (same == joined.tables.end()) {
      same = joined.tables.emplace(same, table.type, table.columns.size() - model::kFirstField);
    }
    for (size_t column = 0; column < table.columns.size(); ++column) {
      const bool has_strings =
          model::KindOfColumn(constants.types[table.type], column) == model::FieldKind::kString;
      for (const uint64_t cell : table.columns[column]) {
        same->columns[column].push_back(has_strings && cell != 0 ? strings_before + cell : cell);
      }
    }
  }
}

class Writer final : public model::Sink {
 public:
  struct Options {
    size_t block_bytes = 0;                  // Batches share a block up to this.
    std::optional<model::Nanos> start = {};  // Of a chunk of the repository, which stays one.
    uint64_t serial = 0;
  };

  Writer(Output& output, const Options& options) : output_(output), options_(options) {}

  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    if (batch.rows() == 0) return;
    const size_t bytes = BytesOf(batch);
    const model::TimeRange range = batch.Range();
    if (open_ && !HasRoomFor(bytes, range.to)) WriteBlock();
    if (open_ && open_->encoder.IsCrowded(open_->constants)) EndChunk(chunk);
    if (!open_) {
      open_.emplace(chunk, options_.start.value_or(range.from), options_.start ? 0 : chunks_ + 1);
    }
    model::Batch translated = batch;
    std::erase_if(translated.tables, [](const auto& table) { return table.rows() == 0; });
    open_->copier.Translate(translated);
    Join(open_->waiting, std::move(translated), open_->constants);
    if (open_->waiting_bytes == 0) open_->waiting_since = range.to;
    open_->waiting_bytes += bytes;
    if (open_->waiting_bytes >= options_.block_bytes) WriteBlock();
  }

  void EndChunk(const model::Chunk& /*chunk*/) override {
    if (!open_) return;
    WriteBlock();
    output_.Write(open_->encoder.Index(open_->constants));
    open_.reset();
    ++chunks_;
  }

  size_t chunks() const { return chunks_; }

 private:
  struct OpenChunk {
    OpenChunk(const model::Chunk& source, model::Nanos start, uint64_t position)
        : copier(source.constants, constants), encoder(source.process, start, position) {}

    model::Constants constants;
    model::ConstantCopier copier;
    ChunkEncoder encoder;
    model::Batch waiting;
    size_t waiting_bytes = 0;
    model::Nanos waiting_since = 0;
  };

  bool HasRoomFor(size_t bytes, model::Nanos end) const {
    const auto [from, to] = std::minmax(open_->waiting_since, end);
    return open_->waiting_bytes + bytes <= options_.block_bytes &&
           static_cast<uint64_t>(to) - static_cast<uint64_t>(from) < kPackedBlockTime;
  }

  void WriteBlock() {
    if (std::exchange(open_->waiting_bytes, 0) == 0) return;
    output_.Write(
        open_->encoder.Block(open_->constants, std::exchange(open_->waiting, {}), options_.serial));
  }

  Output& output_;
  const Options options_;
  std::optional<OpenChunk> open_;
  size_t chunks_ = 0;
};

}  // namespace

std::unique_ptr<model::Sink> MakeWriter(Output& output) {
  return std::make_unique<Writer>(output, Writer::Options{});
}

std::unique_ptr<model::Sink> MakePackingWriter(Output& output) {
  return std::make_unique<Writer>(output, Writer::Options{kPackedBlockBytes});
}

std::optional<std::string> Repack(const File& file, model::Nanos start) {
  const std::optional<ChunkTotals> totals = ReadTotals(file);
  if (!totals) return std::nullopt;
  StringOutput output;
  Writer writer(output, {kPackedBlockBytes, start, totals->last_serial});
  bool is_damaged = false;
  Read(file, file.Size(), {.on_damage = [&](const model::Damage&) { is_damaged = true; }}, writer);
  if (is_damaged || writer.chunks() != 1) return std::nullopt;
  return std::move(output.bytes);
}

}  // namespace tailfin::tfin
