// Encodes the events and constants of one chunk.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "format/jfr/cpu_samples.hpp"
#include "format/jfr/event_plan.hpp"
#include "format/jfr/value_writer.hpp"

namespace tailfin::jfr {

class ChunkWriter {
 public:
  ChunkWriter(const model::Chunk& chunk, FileTypes& file, model::PeriodChooser& period,
              model::Nanos tick_origin);

  void Add(const model::Strings& strings, const model::EventTable& table, size_t row);

  size_t size() const { return events_.size() + samples_.size() + values_.pool_bytes(); }
  const model::TimeRange& range() const { return range_; }

  // The rest is for after the last event, in this order.
  // `before` is the CPU time of the file's earlier samples, and is moved on.
  std::string FinishSamples(uint64_t& before);
  Element Describe() const { return catalog_.Describe(); }
  // The number of pools, and then each.
  void WritePools(Encoder& out) const;
  std::string_view events() const { return events_.bytes(); }
  // The types that its jdk.ActiveSetting events name: their ids in the file, by their
  // recorded ones.
  const std::map<uint64_t, uint64_t>& named_types() const { return named_types_; }

 private:
  struct Row {
    const model::Strings& strings;
    const model::EventTable& table;
    size_t index;
  };

  void WriteCell(const EventPlan& plan, const OutputField& field, const Row& row, size_t column,
                 Encoder& out);
  // Gives whether it had to make up a stack or a thread.
  bool WritePublic(const EventPlan& plan, const Row& row);
  bool RepeatsLastCompanion(const EventPlan& plan, const Row& row);
  void WriteCompanion(const EventPlan& plan, const Row& row);
  uint64_t TranslateTypeId(const model::EventType& settings, uint64_t id);
  void AddSampleSettings();

  const model::Constants& constants_;
  FileTypes& file_;
  model::PeriodChooser& period_;
  TypeCatalog catalog_;
  EventPlanner planner_;
  ValueWriter values_;
  CpuSamples samples_;
  model::TimeRange range_ = model::TimeRange::Empty();
  std::map<uint64_t, std::string> type_names_;  // By the ids of the source.
  std::map<uint64_t, uint64_t> named_types_;
  Encoder events_, public_, companion_, own_fields_;
};

}  // namespace tailfin::jfr
