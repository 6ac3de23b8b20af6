#pragma once

#include <functional>
#include <vector>

#include "format/model/sink.hpp"

namespace tailfin::model {

// An event passes if it overlaps the window and every test that is set accepts it. A sample of
// waiting time is cut to the window.
struct Filter {
  TimeRange window = {};
  std::function<bool(const Process&)> process = {};
  std::function<bool(const EventType&)> type = {};
  // Not asked about loss events: they have no thread, and may concern any.
  std::function<bool(const Thread&)> thread = {};
  // A request's id as events have it, or empty. Loss events pass this too.
  std::string trace_id = {};
};

// Passes on the events that a Filter accepts, and only the chunks that have some.
class FilterSink final : public Sink {
 public:
  FilterSink(Filter filter, Sink& next) : filter_(std::move(filter)), next_(next) {}

  bool TakeTotals(const Chunk& chunk, const Totals& totals) override;
  void BeginChunk(const Chunk& chunk) override;
  void Write(const Chunk& chunk, const Batch& batch) override;
  void EndChunk(const Chunk& chunk) override;
  void Finish() override { next_.Finish(); }

  uint64_t events_passed() const { return events_passed_; }

 private:
  bool PassesWhole(const Chunk& chunk) const;
  std::vector<uint32_t> SelectRows(const EventType& type, const EventTable& table,
                                   const Strings& strings) const;
  void Pass(const Chunk& chunk, const Batch& batch);

  Filter filter_;
  Sink& next_;
  bool process_passes_ = false;
  bool chunk_begun_ = false;
  std::vector<bool> thread_passes_;
  uint64_t events_passed_ = 0;
};

}  // namespace tailfin::model
