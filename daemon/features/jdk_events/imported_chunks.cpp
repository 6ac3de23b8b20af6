#include "daemon/features/jdk_events/imported_chunks.hpp"

#include "common/base/error.hpp"

namespace tailfin::daemon {
namespace {

// The JVM's ids would be taken for those that the agent has given to other things.
template <class... Tables>
void EraseTraceIds(Tables&... tables) {
  const auto erase = [](auto& table) {
    for (model::Id id = 1; id <= table.count(); ++id) table[id].trace_id = 0;
  };
  (erase(tables), ...);
}

}  // namespace

bool ImportedChunks::Write(const model::Constants& source, const model::Batch& batch) {
  SealIfDue();
  // A chunk that was evicted or deleted fails once, and the next one takes its events.
  const bool was_open = chunk_.has_value();
  return TryWrite(source, batch) || (was_open && TryWrite(source, batch));
}

bool ImportedChunks::TryWrite(const model::Constants& source, model::Batch batch) {
  const bool is_first = !chunk_;
  if (is_first) chunk_.emplace(source, process_, repository_.TakeChunkStart(process_.stream));
  chunk_->copier.Translate(batch);
  model::Constants& constants = chunk_->constants;
  EraseTraceIds(constants.threads, constants.class_loaders, constants.modules, constants.packages,
                constants.classes, constants.methods);
  if (!Append(is_first, chunk_->encoder.Block(constants, batch), false)) chunk_.reset();
  return chunk_.has_value();
}

void ImportedChunks::Seal() {
  if (chunk_) Append(false, chunk_->encoder.Index(chunk_->constants), true);
  chunk_.reset();
}

void ImportedChunks::SealIfDue() {
  if (chunk_ && IsDue()) Seal();
}

bool ImportedChunks::Append(bool is_first, const std::string& records, bool seals) {
  try {
    repository_.Append(process_.stream, chunk_->start, is_first, records, chunk_->encoder.totals(),
                       seals);
  } catch (const Error&) {
    return false;  // The stream's recorder meets the same trouble, and reports it.
  }
  return true;
}

bool ImportedChunks::IsDue() const {
  const Limits limits = repository_.limits();
  return model::Now() - chunk_->start >= limits.rotate ||
         chunk_->encoder.size() >= std::min(limits.chunk_size, limits.budget / 16) ||
         chunk_->encoder.IsCrowded(chunk_->constants);
}

}  // namespace tailfin::daemon
