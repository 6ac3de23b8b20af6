// Results as rows, and their printing as aligned text or as JSON.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "common/base/output_file.hpp"
#include "format/model/constants.hpp"

namespace tailfin::analysis {

using Cell = std::variant<std::monostate, int64_t, double, std::string>;
using Row = std::vector<Cell>;

// A weight or a count as a whole number.
Cell Whole(double value);
inline Cell Whole(uint64_t value) { return Whole(static_cast<double>(value)); }
// Null if there is no whole.
Cell Share(double part, double whole);

// "12.3 ms", "1.5 MiB", "12.5%" or "12".
std::string FormatQuantity(double value, model::Unit unit);

struct Column {
  std::string name;                       // Its key in JSON.
  model::Unit unit = model::Unit::kNone;  // How text shows its numbers.
  bool is_change = false;                 // Text shows a plus sign.
};

// For people: on one line, and with the column's unit.
std::string CellText(const Cell& cell, const Column& column);

struct Table {
  std::vector<Column> columns;
  std::vector<Row> rows = {};

  // Largest first; ties go by the next column given, and then by the whole row.
  void SortBy(const std::vector<std::string>& column_names);
};

enum class TableStyle { kText, kJson };

// JSON is an array with an object a line. Text takes its widths from the first rows, so that a
// long result streams.
class TablePrinter {
 public:
  TablePrinter(std::vector<Column> columns, TableStyle style, Output& output);

  void Add(const Row& row);
  void Finish();

 private:
  void PrintHeldRows();
  void PrintLine(const std::vector<std::string>& texts);

  std::vector<Column> columns_;
  TableStyle style_;
  Output& output_;
  uint64_t rows_ = 0;
  std::vector<std::string> keys_;
  std::vector<std::vector<std::string>> held_;
  std::vector<size_t> widths_;
  std::vector<bool> is_numeric_;
};

void Print(const Table& table, TableStyle style, Output& output);

}  // namespace tailfin::analysis
