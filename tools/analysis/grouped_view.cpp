#include "tools/analysis/grouped_view.hpp"

#include "common/base/error.hpp"

namespace tailfin::analysis {

GroupedView::GroupedView(const ViewInfo& info, ViewOptions options, size_t rows_of_group)
    : options_(std::move(options)),
      rows_of_group_(rows_of_group),
      router_(options_.group_by, [this, &info](const GroupValues& values) {
        return &(views_[values] = info.make(options_))->sink();
      }) {
  // Otherwise an idle group would fall back on another measure than the rest.
  if (options_.measure.empty() && info.options.find("--by") != std::string_view::npos)
    options_.measure = "cpu";
}

Table GroupedView::MakeTable() const {
  Table all;
  std::exception_ptr refusal;
  for (const auto& [values, view] : views_) {
    Table table;
    try {
      table = view->MakeTable();
    } catch (const Error&) {
      refusal = std::current_exception();  // The group lacks the measure, which others may have.
      continue;
    }
    if (all.rows.empty()) {
      all.columns.clear();
      for (const std::string& key : options_.group_by) all.columns.push_back({key});
      all.columns.insert(all.columns.end(), table.columns.begin(), table.columns.end());
    }
    table.rows.resize(std::min(table.rows.size(), rows_of_group_));
    for (const Row& row : table.rows) {
      Row& joined = all.rows.emplace_back();
      for (const std::string& value : values)
        joined.push_back(value.empty() ? Cell() : Cell(value));
      // A view may have further columns for what only some recordings hold.
      for (size_t at = values.size(); at < all.columns.size(); ++at) {
        const auto column = std::ranges::find(table.columns, all.columns[at].name, &Column::name);
        joined.push_back(column != table.columns.end() ? row[column - table.columns.begin()]
                                                       : Cell());
      }
    }
  }
  if (all.columns.empty() && refusal) std::rethrow_exception(refusal);
  return all;
}

}  // namespace tailfin::analysis
