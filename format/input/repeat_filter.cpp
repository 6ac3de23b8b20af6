#include "format/input/repeat_filter.hpp"

#include "format/input/fingerprints.hpp"
#include "format/model/thread_time.hpp"

namespace tailfin {

void RepeatFilter::BeginChunk(const model::Chunk& chunk) {
  const model::Process& process = chunk.process;
  stream_ = streams_.try_emplace({process.host, process.pid, process.stream}, streams_.size())
                .first->second;
}

void RepeatFilter::Write(const model::Chunk& chunk, const model::Batch& batch) {
  model::BatchExcerpt fresh(batch);
  for (const model::EventTable& table : batch.tables) {
    const model::EventType& type = chunk.constants.types[table.type];
    if (const std::optional<size_t> weights = model::SpreadWeightColumn(type)) {
      model::EventTable cut = table;
      const std::vector<uint32_t> rows = waits_.Take(chunk, stream_, *weights, cut);
      repeats_ += table.rows() - rows.size();
      fresh.Add(type, cut, rows);
      continue;
    }
    std::vector<uint32_t> rows = FindNewRows(chunk, batch, table);
    repeats_ += table.rows() - rows.size();
    calls_.Take(chunk, stream_, part_, batch, table, rows);
    fresh.Add(type, table, rows);
  }
  if (fresh.batch().tables.empty()) return;
  if (!std::exchange(has_begun_next_, true)) next_.BeginChunk(chunk);
  next_.Write(chunk, fresh.batch());
}

void RepeatFilter::EndChunk(const model::Chunk& chunk) {
  for (const auto& [bucket, second] : seconds_) passed_.Add(bucket, part_, second.passed);
  seconds_.clear();
  if (std::exchange(has_begun_next_, false)) next_.EndChunk(chunk);
}

std::vector<uint32_t> RepeatFilter::FindNewRows(const model::Chunk& chunk,
                                                const model::Batch& batch,
                                                const model::EventTable& table) {
  const std::vector<uint64_t> fingerprints =
      FingerprintEvents(chunk.constants, table, batch.strings);
  std::vector<uint32_t> rows;
  Bucket last_bucket;
  Second* second = nullptr;
  for (uint32_t row = 0; row < table.rows(); ++row) {
    const Bucket bucket = BucketOf(stream_, table.start(row));
    if (second == nullptr || bucket != last_bucket) second = &Load(last_bucket = bucket);
    const auto earlier = second->unmatched.find(fingerprints[row]);
    if (earlier != second->unmatched.end() && earlier->second > 0) {
      --earlier->second;
      continue;
    }
    second->passed.push_back(fingerprints[row]);
    rows.push_back(row);
  }
  return rows;
}

RepeatFilter::Second& RepeatFilter::Load(Bucket bucket) {
  const auto [entry, is_new] = seconds_.try_emplace(bucket);
  if (!is_new) return entry->second;
  for (const uint64_t fingerprint : passed_.OfOtherParts(bucket, part_)) {
    ++entry->second.unmatched[fingerprint];
  }
  return entry->second;
}

}  // namespace tailfin
