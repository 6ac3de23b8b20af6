// Garbage collections, each put together from the events that share its id.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "format/model/sink.hpp"
#include "tools/analysis/table.hpp"

namespace tailfin::analysis {

class Collections final : public model::Sink {
 public:
  void Write(const model::Chunk& chunk, const model::Batch& batch) override;

  // A row for each collector and cause, the one that paused longest first.
  Table MakeTable() const;
  // The most heap that the last collection of a process left in use.
  std::optional<int64_t> HeapAfterLast() const;

 private:
  struct Collection {
    std::string name;
    std::string cause;
    std::vector<model::Nanos> pauses;
    std::optional<model::Nanos> sum_of_pauses;  // For a recording that lacks the single ones.
    std::optional<int64_t> heap_before, heap_after;
  };
  using Process = std::map<uint64_t, Collection>;  // By id.

  std::map<std::tuple<std::string, uint32_t, uint64_t>, Process> processes_;  // Host, pid, stream.
};

}  // namespace tailfin::analysis
