#include "tools/cli/jvm_identity.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "format/model/constant_copier.hpp"
#include "format/tfin/reader.hpp"

namespace tailfin::cli {
namespace {

bool TellsIdentity(const model::EventType& type) {
  static constexpr std::array<std::string_view, 7> kNames{
      "jdk.JVMInformation", "jdk.BooleanFlag",      "jdk.IntFlag",   "jdk.UnsignedIntFlag",
      "jdk.LongFlag",       "jdk.UnsignedLongFlag", "jdk.DoubleFlag"};
  return std::ranges::count(kNames, type.name) != 0;
}

// Keeps those events of the first chunk that has jdk.JVMInformation.
class IdentityFinder final : public model::Sink {
 public:
  bool is_complete() const { return is_complete_; }
  const model::TimeRange& range() const { return chunk_.range; }

  // This spares the reader from decoding the other chunks.
  bool TakeTotals(const model::Chunk& chunk, const model::Totals& /*totals*/) override {
    return is_complete_ || !HasInformation(chunk);
  }

  void BeginChunk(const model::Chunk& chunk) override {
    if (is_complete_ || !HasInformation(chunk)) return;
    chunk_.process = chunk.process;
    copier_.emplace(chunk.constants, chunk_.constants);
  }

  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    if (!copier_) return;
    model::BatchExcerpt excerpt(batch);
    for (const model::EventTable& table : batch.tables) {
      const model::EventType& type = chunk.constants.types[table.type];
      if (!TellsIdentity(type) || table.rows() == 0) continue;
      std::vector<uint32_t> rows(table.rows());
      std::iota(rows.begin(), rows.end(), 0);
      excerpt.Add(type, table, rows);
    }
    model::Batch& found = excerpt.batch();
    if (found.rows() == 0) return;
    copier_->Translate(found);
    chunk_.range.Extend(found.Range());
    batches_.push_back(std::move(found));
  }

  void EndChunk(const model::Chunk& /*chunk*/) override {
    is_complete_ = !batches_.empty();
    copier_.reset();
  }

  void WriteAt(model::Nanos time, model::Sink& sink) {
    chunk_.range = {time, time};
    sink.BeginChunk(chunk_);
    for (model::Batch& batch : batches_) {
      for (model::EventTable& table : batch.tables) {
        std::ranges::fill(table.columns[model::kStart], static_cast<uint64_t>(time));
        std::ranges::fill(table.columns[model::kDuration], 0);
      }
      sink.Write(chunk_, batch);
    }
    sink.EndChunk(chunk_);
  }

 private:
  static bool HasInformation(const model::Chunk& chunk) {
    const model::Table<model::EventType>& types = chunk.constants.types;
    for (model::Id id = 1; id <= types.count(); ++id) {
      if (types[id].name == "jdk.JVMInformation") return true;
    }
    return false;
  }

  model::Chunk chunk_;
  std::optional<model::ConstantCopier> copier_;  // While the chunk with the events is being read.
  std::vector<model::Batch> batches_;
  bool is_complete_ = false;
};

}  // namespace

void WriteJvmIdentity(DaemonClient& daemon, const control::Stream& stream, model::TimeRange window,
                      model::Sink& sink) {
  model::TimeRange held = model::TimeRange::Empty();
  int last = -1;  // The last chunk that begins before the window ends.
  for (int index = 0; index < stream.chunks_size(); ++index) {
    const control::Chunk& chunk = stream.chunks(index);
    held.Extend({chunk.first_event(), chunk.last_event()});
    if (chunk.first_event() <= window.to) last = index;
  }
  if (stream.ended() == 0) held.to = std::max(held.to, model::Now());
  if (last < 0 || !window.Overlaps(held) || window.Contains(held)) return;

  // A chunk lacks them if it has just begun, or holds only JFR's events or the daemon's. Each chunk
  // that is tried costs every other process a little too, so the search is short.
  constexpr int kMostChunksTried = 6;
  tfin::ChunkLocator locator = MakeLocator(daemon, stream);
  IdentityFinder finder;
  for (int index = last; index > last - kMostChunksTried && index >= 0 && !finder.is_complete();
       --index) {
    if (const auto located = locator.Locate(index)) {
      tfin::ReadBetween(*located->file, located->begin,
                        located->begin + stream.chunks(index).size(), {}, finder, 0, {});
    }
  }
  if (finder.is_complete() && !window.Contains(finder.range())) {
    finder.WriteAt(std::max(window.from, held.from), sink);
  }
}

}  // namespace tailfin::cli
