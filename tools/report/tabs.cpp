#include "tools/report/tabs.hpp"

#include <fmt/format.h>

#include <span>

#include "format/export/cells.hpp"

namespace tailfin::report {
namespace {

constexpr size_t kMostRows = 100;

std::string EncodeTab(const char* title, const char* measure, const analysis::Table& table) {
  std::vector<std::string> columns, rows;
  for (const analysis::Column& column : table.columns)
    columns.push_back(exports::JsonString(column.name));
  for (const analysis::Row& row :
       std::span(table.rows).first(std::min(table.rows.size(), kMostRows))) {
    std::vector<std::string> cells;
    for (size_t index = 0; index < row.size(); ++index) {
      const auto* const name = std::get_if<std::string>(&row[index]);
      cells.push_back(exports::JsonString(
          name != nullptr ? *name : CellText(row[index], table.columns[index])));
    }
    rows.push_back(fmt::format("[{}]", fmt::join(cells, ",")));
  }
  return fmt::format(R"({{"title":"{}","measure":"{}","count":{},"columns":[{}],"rows":[{}]}})",
                     title, measure, table.rows.size(), fmt::join(columns, ","),
                     fmt::join(rows, ",\n"));
}

}  // namespace

std::string EncodeTabs(const Side& side) {
  std::vector<std::string> tabs;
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
  return fmt::format("[{}]", fmt::join(tabs, ","));
}

}  // namespace tailfin::report
