#include "tools/report/tabs.hpp"

#include <span>

#include "format/export/json.hpp"

namespace tailfin::report {
namespace {

namespace json = boost::json;
using exports::JsonText;

constexpr size_t kMostRows = 100;

json::object EncodeTab(const char* title, const analysis::Table& table) {
  json::array columns, rows;
  for (const analysis::Column& column : table.columns) columns.push_back(JsonText(column.name));
  for (const analysis::Row& row :
       std::span(table.rows).first(std::min(table.rows.size(), kMostRows))) {
    json::array cells;
    for (size_t index = 0; index < row.size(); ++index) {
      const auto* const name = std::get_if<std::string>(&row[index]);
      cells.push_back(
          JsonText(name != nullptr ? *name : CellText(row[index], table.columns[index])));
    }
    rows.push_back(std::move(cells));
  }
  return {{"title", title},
          {"count", table.rows.size()},
          {"columns", std::move(columns)},
          {"rows", std::move(rows)}};
}

}  // namespace

std::string EncodeTabs(const Side& side) {
  json::array tabs;
  const auto add = [&](const char* title, const analysis::Table& table) {
    if (!table.rows.empty()) tabs.push_back(EncodeTab(title, table));
  };
  const analysis::NamePattern everything;
  if (!side.code.methods.empty()) {
    add("Call sites", CallSiteTable(side.code, everything));
    add("Branches", BranchTable(side.code, everything));
    add("Loops", LoopTable(side.code, everything));
    add("Switches", SwitchTable(side.code, everything));
    add("Type checks", TypeCheckTable(side.code, everything));
    add("Invocations", InvocationTable(side.code, everything));
    add("Call graph", CallGraphTable(side.code, side.sampled_calls, everything));
  }
  return json::serialize(tabs);
}

}  // namespace tailfin::report
