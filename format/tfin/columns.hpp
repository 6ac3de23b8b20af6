// The events part of a block: strings, then the columns of each table.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "format/model/batch.hpp"

namespace tailfin::tfin {

// Whether zstd finds patterns in a column is learnt by trying, and holds for some blocks.
struct ColumnHabit {
  uint8_t blocks_until_trial = 0;
  bool is_noisy = false;
};
using ColumnHabits = std::vector<std::vector<ColumnHabit>>;  // By type and column.

// Appends the batch, compressed. Times are stored relative to `anchor`.
void EncodeEvents(const model::Batch& batch, model::Nanos anchor, ColumnHabits& habits,
                  std::string& out);

struct TableShape {
  model::Id type;
  size_t rows;
  size_t fields;
};

// Throws Malformed. The ids in the cells are not yet checked.
model::Batch DecodeEvents(std::string_view part, model::Nanos anchor,
                          const std::vector<TableShape>& shapes);

}  // namespace tailfin::tfin
