// Other recorders say in separate events what their samples weigh. This finds that out for each
// chunk, and notes it on the sample types, where MeasuresOf looks. It belongs before any filter,
// which may drop those events. The events themselves pass unchanged.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "format/export/sample_types.hpp"
#include "format/export/timeline.hpp"
#include "format/model/sink.hpp"

namespace tailfin::exports {

class SampleFacts final : public model::Sink {
 public:
  explicit SampleFacts(model::Sink& next) : next_(next) {}

  bool TakeTotals(const model::Chunk& chunk, const model::Totals& totals) override {
    return next_.TakeTotals(chunk, totals);
  }
  void BeginChunk(const model::Chunk& chunk) override;
  void Write(const model::Chunk& chunk, const model::Batch& batch) override;
  void EndChunk(const model::Chunk& chunk) override;

 private:
  struct ActiveSettings {
    std::map<uint64_t, Timeline> intervals;  // By the id of the type.
    // Only async-profiler has these. An interval of 0 stands for its default.
    std::optional<std::string> event;
    int64_t interval = 0;
    std::optional<int64_t> wall;
  };

  // What lasts from one chunk of a process to the next.
  struct History {
    ActiveSettings settings;
    std::set<uint64_t> weighed_threads;  // Those whose next allocation sample is right, by Java id.
  };

  History& HistoryOf(const model::Process& process);
  void ReadSettings(const model::Chunk& chunk, const model::Batch& batch,
                    const model::EventTable& table);
  static void NoteIntervals(const ActiveSettings& settings, const SampleType& row,
                            model::EventType& type);
  void NoteThreadStarts(const model::Chunk& chunk, const model::EventTable& table);
  Timeline FirstWeights(const model::Chunk& chunk, model::Id type);

  model::Sink& next_;
  std::map<std::tuple<uint32_t, uint64_t, std::string>, History> histories_;
  // Of the chunk.
  bool has_settings_ = false;
  bool holds_back_ = false;
  std::vector<model::Batch> held_;
};

}  // namespace tailfin::exports
