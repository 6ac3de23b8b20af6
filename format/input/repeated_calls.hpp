// A call that was still open at one dump is in a later one too: as a longer open call, or as a
// finished one. This keeps only the version that knows most.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "format/input/time_buckets.hpp"
#include "format/model/sink.hpp"

namespace tailfin {

class RepeatedCalls {
 public:
  // Takes the unfinished calls out of `rows`, and notes the others. `stream` numbers the chunk's
  // stream. A table of another type is left alone.
  void Take(const model::Chunk& chunk, uint32_t stream, uint32_t part, const model::Batch& batch,
            const model::EventTable& table, std::vector<uint32_t>& rows);

  // After the last part: writes the unfinished calls that no other part has a later version of.
  // Gives the number of the rest.
  uint64_t Release(model::Sink& sink);

 private:
  struct Call {
    uint64_t fingerprint = 0;  // Of its thread and method.
    model::Nanos start = 0;
    model::Nanos duration = 0;
  };
  struct OpenCall {
    Call call;
    uint32_t stream = 0;
    uint32_t part = 0;
    size_t holder = 0;  // Its place in held_, and its row there.
    uint32_t row = 0;
  };
  // The unfinished calls of one table, with their constants.
  struct Held {
    model::Chunk chunk;
    model::Batch batch;
    std::vector<uint32_t> kept_rows;
  };
  // The calls that other parts have near the open calls of one part, by bucket and fingerprint.
  using Rivals = std::map<Bucket, std::multimap<uint64_t, Call>>;

  bool ClaimLaterVersion(const OpenCall& open, Rivals& rivals) const;

  TimeBuckets<Call> kept_;
  std::vector<OpenCall> open_;
  std::deque<Held> held_;
};

}  // namespace tailfin
