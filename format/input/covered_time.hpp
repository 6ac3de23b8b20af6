// Each dump has a sample of waiting time cut to its own window, so overlapping dumps have unequal
// parts of one sample. This keeps each moment of a thread once.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "format/model/sink.hpp"

namespace tailfin {

class CoveredTime {
 public:
  // Between the parts of the input. A part never repeats itself.
  void BeginPart();
  // Cuts the rows of such a table to what no earlier part has, and gives those of which something
  // is left. `stream` numbers the chunk's stream.
  std::vector<uint32_t> Take(const model::Chunk& chunk, uint32_t stream, size_t weight_column,
                             model::EventTable& table);

 private:
  // Disjoint spans: their ends, by their starts.
  using Spans = std::map<model::Nanos, model::Nanos>;
  // A stream, the column that tells the two types apart, and a thread's OS id.
  using Key = std::tuple<uint32_t, size_t, uint64_t>;

  static void Cover(model::TimeRange span, Spans& spans);
  static bool KeepUncovered(const Spans& spans, size_t weight_column, size_t row,
                            model::EventTable& table);

  std::map<Key, Spans> of_earlier_parts_, of_this_part_;
};

}  // namespace tailfin
