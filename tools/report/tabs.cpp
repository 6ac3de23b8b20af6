#include "tools/report/tabs.hpp"

#include <span>

#include "format/export/json.hpp"

namespace tailfin::report {
namespace {

namespace json = boost::json;
using exports::JsonText;

constexpr size_t kMostRows = 100;

json::object EncodeTab(const char* title, const char* measure, const analysis::Table& table) {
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
          {"measure", measure},
          {"count", table.rows.size()},
          {"columns", std::move(columns)},
          {"rows", std::move(rows)}};
}

}  // namespace

std::string EncodeTabs(const Side& side) {
  json::array tabs;
  const auto add = [&](const char* title, const char* measure, const analysis::Table& table) {
    if (!table.rows.empty()) tabs.push_back(EncodeTab(title, measure, table));
  };
  const analysis::NamePattern everything;
  add("Allocation", "Allocation", side.sites.Allocations(everything));
  add("Leaks", "Live objects", side.sites.Leaks(everything));
  add("Locks", "Lock waits", side.sites.Locks(everything));
  add("GC", "GC pauses", side.collections.MakeTable());
  if (!side.code.methods.empty()) {
    add("Call sites", "CPU", CallSiteTable(side.code, everything));
    add("Branches", "CPU", BranchTable(side.code, everything));
    add("Loops", "CPU", LoopTable(side.code, everything));
    add("Switches", "CPU", SwitchTable(side.code, everything));
    add("Type checks", "CPU", TypeCheckTable(side.code, everything));
    add("Invocations", "CPU", InvocationTable(side.code, everything));
    add("Call graph", "CPU", CallGraphTable(side.code, side.sampled_calls, everything));
  }
  return json::serialize(tabs);
}

}  // namespace tailfin::report
