// Notices files that hold the same stretch of one process, as two dumps of it may.
#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "format/model/sink.hpp"

namespace tailfin::cli {

class OverlapFinder final : public model::Sink {
 public:
  explicit OverlapFinder(model::Sink& next) : next_(next) {}

  void BeginChunk(const model::Chunk& chunk) override { next_.BeginChunk(chunk); }
  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    // Other recorders' files have no stream, and a pid alone may be anybody's.
    if (const model::Process& process = chunk.process; process.stream != 0) {
      in_file_.try_emplace({process.pid, process.stream}, model::TimeRange::Empty())
          .first->second.Extend(batch.Range());
    }
    next_.Write(chunk, batch);
  }
  void EndChunk(const model::Chunk& chunk) override { next_.EndChunk(chunk); }

  // After each file. Gives the processes of which an earlier file had some of the same time.
  std::set<uint32_t> EndFile() {
    std::set<uint32_t> pids;
    for (const auto& entry : std::exchange(in_file_, {})) {
      std::vector<model::TimeRange>& earlier = in_earlier_files_[entry.first];
      const auto overlaps = [&](const auto& range) { return range.Overlaps(entry.second); };
      if (std::ranges::any_of(earlier, overlaps)) pids.insert(entry.first.first);
      earlier.push_back(entry.second);
    }
    return pids;
  }

 private:
  using PidAndStream = std::pair<uint32_t, uint64_t>;

  model::Sink& next_;
  std::map<PidAndStream, model::TimeRange> in_file_;
  std::map<PidAndStream, std::vector<model::TimeRange>> in_earlier_files_;
};

}  // namespace tailfin::cli
