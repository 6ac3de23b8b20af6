// The paths that hold a Java heap, as the last walk of each process found them.
#pragma once

#include "format/export/measure.hpp"
#include "tools/analysis/fields.hpp"
#include "tools/analysis/table.hpp"

namespace tailfin::analysis {

class Holders final : public model::Sink {
 public:
  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    ForEachRowOf("tailfin.HeapHolder", chunk, batch, [&](const EventRow& event) {
      std::vector<Row>* const rows = walks_.For(chunk.process, event.start());
      if (rows == nullptr) return;
      rows->push_back({event.Integer("size"), Share(event.Real("size"), event.Real("reachable")),
                       event.Integer("objects"), std::string(event.Text("objectClass")),
                       std::string(event.Text("root")), std::string(event.Text("path"))});
    });
  }

  Table MakeTable() const {
    Table table{{{"size", model::Unit::kBytes},
                 {"share", model::Unit::kFraction},
                 {"objects"},
                 {"class"},
                 {"root"},
                 {"path"}}};
    walks_.ForEach([&](const std::vector<Row>& rows) {
      table.rows.insert(table.rows.end(), rows.begin(), rows.end());
    });
    table.SortBy({"size"});
    return table;
  }

 private:
  exports::LastLists<std::vector<Row>> walks_;
};

}  // namespace tailfin::analysis
