// The events part of a block: strings, then the columns of each table.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "format/model/batch.hpp"

namespace tailfin::tfin {

// Appends the batch, compressed. Times are stored relative to `anchor`.
void EncodeEvents(const model::Batch& batch, model::Nanos anchor, std::string& out);

struct TableShape {
  model::Id type;
  size_t rows;
  size_t fields;
};

// Throws Malformed. The ids in the cells are not yet checked.
model::Batch DecodeEvents(std::string_view compressed, model::Nanos anchor,
                          const std::vector<TableShape>& shapes);

}  // namespace tailfin::tfin
