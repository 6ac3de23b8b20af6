// Passes each event of joined recordings on once, however the dumps and cuts in them overlap.
//
// The input comes in parts, such as files, and a part never repeats itself. So two equal events of
// one part are two events, and one that an earlier part had is a repeat.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "format/input/covered_time.hpp"
#include "format/input/repeated_calls.hpp"
#include "format/input/time_buckets.hpp"
#include "format/model/sink.hpp"

namespace tailfin {

class RepeatFilter final : public model::Sink {
 public:
  explicit RepeatFilter(model::Sink& next) : next_(next) {}

  // Between chunks.
  void BeginPart() {
    ++part_;
    waits_.BeginPart();
  }
  // After the last part. It does not finish the next sink.
  void Finish() override { repeats_ += calls_.Release(next_); }

  void BeginChunk(const model::Chunk& chunk) override;
  void Write(const model::Chunk& chunk, const model::Batch& batch) override;
  void EndChunk(const model::Chunk& chunk) override;

  uint64_t repeats() const { return repeats_; }

 private:
  // What the open chunk has met of one bucket.
  struct Second {
    // The fingerprints that earlier parts have, and how many of each this chunk has yet to match.
    boost::unordered_flat_map<uint64_t, uint32_t> unmatched;
    std::vector<uint64_t> passed;
  };

  std::vector<uint32_t> FindNewRows(const model::Chunk& chunk, const model::Batch& batch,
                                    const model::EventTable& table);
  Second& Load(Bucket bucket);

  model::Sink& next_;
  std::map<std::tuple<std::string, uint32_t, uint64_t>, uint32_t> streams_;  // Host, pid, stream.
  TimeBuckets<uint64_t> passed_;
  RepeatedCalls calls_;
  CoveredTime waits_;
  uint32_t part_ = 0;
  uint64_t repeats_ = 0;

  // Of the open chunk.
  uint32_t stream_ = 0;
  std::map<Bucket, Second> seconds_;
  bool has_begun_next_ = false;
};

}  // namespace tailfin
