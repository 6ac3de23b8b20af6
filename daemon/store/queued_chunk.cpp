#include "daemon/store/queued_chunk.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "common/base/error.hpp"
#include "format/tfin/reader.hpp"

namespace tailfin::daemon::store {
namespace {

// Sorts a chunk's rows into its own events and the losses that it tells of.
class LossFinder final : public model::Sink {
 public:
  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    for (const model::EventTable& table : batch.tables) {
      const model::EventType& type = chunk.constants.types[table.type];
      const bool is_loss = type == model::LossType();
      for (size_t row = 0; row < table.rows(); ++row) {
        const model::TimeRange range{table.start(row), table.end(row)};
        // The JDK's own record of a loss has no cause, and so gets that of the chunk.
        if (!is_loss) {
          event_range.Extend(range);
          continue;
        }
        const auto field = [&](const char* name) {
          return table.field(*type.FindField(name), row);
        };
        AddLoss(
            {range, std::string(batch.strings[field("cause")]), field("count"), field("amount")},
            losses);
      }
    }
  }

  model::TimeRange event_range = model::TimeRange::Empty();
  std::vector<StoredLoss> losses;
};

}  // namespace

StoredChunk SealedChunk(uint64_t size, const tfin::ChunkTotals& totals) {
  return {.size = size,
          .range = totals.range,
          .events = totals.events(),
          .dropped = totals.dropped,
          .last_serial = totals.last_serial,
          .is_sealed = true,
          .loss_records = totals.loss_records};
}

QueuedChunk MakeQueuedChunk(std::string bytes, const tfin::ChunkTotals& totals) {
  QueuedChunk chunk{SealedChunk(bytes.size(), totals),
                    std::make_shared<const std::string>(std::move(bytes)), totals.range};
  if (totals.loss_records == 0) return chunk;
  try {
    const File file(Descriptor(memfd_create("tailfin-chunk", MFD_CLOEXEC)), "a chunk in memory");
    const std::string& content = *chunk.bytes;
    if (write(file.fd(), content.data(), content.size()) != std::ssize(content)) return chunk;
    LossFinder finder;
    tfin::Read(file, chunk.bytes->size(), {}, finder);
    chunk.event_range = finder.event_range;
    chunk.losses = std::move(finder.losses);
  } catch (const Error&) {
    return chunk;  // Should it be discarded, its losses keep their count but not their cause.
  }
  return chunk;
}

}  // namespace tailfin::daemon::store
