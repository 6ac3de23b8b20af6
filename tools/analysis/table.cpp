#include "tools/analysis/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "common/base/text.hpp"
#include "format/export/cells.hpp"
#include "format/model/time.hpp"

namespace tailfin::analysis {
namespace {

using model::Unit;

constexpr size_t kRowsForWidths = 1000;
// A longer cell is printed whole, but the other rows are not padded to match it.
constexpr size_t kWidestColumn = 100;

int64_t Clamped(double value) { return std::llround(std::clamp(value, -9e18, 9e18)); }

std::string TextOf(const Cell& cell, Unit unit) {
  if (const auto* text = std::get_if<std::string>(&cell)) return Printable(*text);
  if (const auto* real = std::get_if<double>(&cell)) {
    return unit == Unit::kNone ? fmt::to_string(*real) : FormatQuantity(*real, unit);
  }
  const auto* whole = std::get_if<int64_t>(&cell);
  if (whole == nullptr) return "-";
  if (unit == Unit::kTimestamp) return model::FormatLocal(*whole);
  return unit == Unit::kNone ? fmt::to_string(*whole)
                             : FormatQuantity(static_cast<double>(*whole), unit);
}

// A query may give a row for each event, so rows are joined by hand, as in json_lines.cpp. That
// also keeps the form of numbers, where Boost.JSON would write 0.5 as 5E-1.
std::string JsonOf(const Cell& cell, Unit unit) {
  if (const auto* text = std::get_if<std::string>(&cell)) return exports::JsonString(*text);
  if (const auto* real = std::get_if<double>(&cell)) {
    return std::isfinite(*real) ? fmt::to_string(*real) : "null";
  }
  const auto* whole = std::get_if<int64_t>(&cell);
  if (whole == nullptr) return "null";
  return unit == Unit::kTimestamp ? '"' + model::FormatUtc(*whole) + '"' : fmt::to_string(*whole);
}

size_t Characters(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

Cell Whole(double value) { return Clamped(value); }

Cell Share(double part, double whole) { return whole > 0 ? Cell(part / whole) : Cell(); }

std::string FormatQuantity(double value, Unit unit) {
  switch (unit) {
    case Unit::kNanoseconds:
      return Clamped(value) == 0 ? "0" : model::FormatDuration(Clamped(value));
    case Unit::kBytes:
      return (value < 0 ? "-" : "") + FormatBytes(Clamped(std::abs(value)));
    case Unit::kFraction:
      return fmt::format("{:.1f}%", value * 100);
    default:
      return fmt::to_string(Clamped(value));
  }
}

std::string CellText(const Cell& cell, const Column& column) {
  const std::string text = TextOf(cell, column.unit);
  return column.is_change && text != "0" && !text.starts_with('-') ? '+' + text : text;
}

void Table::SortBy(const std::vector<std::string>& column_names) {
  std::vector<size_t> keys;
  for (const std::string& name : column_names) {
    for (size_t index = 0; index < columns.size(); ++index) {
      if (columns[index].name == name) keys.push_back(index);
    }
  }
  std::sort(rows.begin(), rows.end(), [&](const Row& left, const Row& right) {
    for (const size_t key : keys) {
      if (left[key] != right[key]) return left[key] > right[key];
    }
    return left < right;
  });
}

TablePrinter::TablePrinter(std::vector<Column> columns, TableStyle style, Output& output)
    : columns_(std::move(columns)), style_(style), output_(output), is_numeric_(columns_.size()) {
  std::set<std::string> taken;
  held_.emplace_back();
  for (const Column& column : columns_) {
    // A parser would keep only one of two equal keys.
    std::string key = column.name;
    for (int copy = 2; !taken.insert(key).second; ++copy) {
      key = fmt::format("{}_{}", column.name, copy);
    }
    keys_.push_back(exports::JsonString(key));
    held_[0].push_back(Printable(column.name));
  }
}

void TablePrinter::Add(const Row& row) {
  ++rows_;
  if (style_ == TableStyle::kJson) {
    std::string line = rows_ == 1 ? "[{" : ",\n{";
    for (size_t index = 0; index < row.size(); ++index) {
      line +=
          (index > 0 ? "," : "") + keys_[index] + ':' + JsonOf(row[index], columns_[index].unit);
    }
    output_.Write(line + '}');
    return;
  }
  std::vector<std::string> texts;
  for (size_t index = 0; index < row.size(); ++index) {
    texts.push_back(CellText(row[index], columns_[index]));
    if (rows_ > kRowsForWidths || columns_[index].unit == Unit::kTimestamp) continue;
    if (std::holds_alternative<int64_t>(row[index]) || std::holds_alternative<double>(row[index])) {
      is_numeric_[index] = true;
    }
  }
  if (rows_ > kRowsForWidths) return PrintLine(texts);
  held_.push_back(std::move(texts));
  if (rows_ == kRowsForWidths) PrintHeldRows();
}

void TablePrinter::Finish() {
  if (style_ == TableStyle::kJson) return output_.Write(rows_ == 0 ? "[]\n" : "]\n");
  PrintHeldRows();
}

void TablePrinter::PrintHeldRows() {
  widths_.resize(columns_.size());
  for (const auto& texts : held_) {
    for (size_t index = 0; index < texts.size(); ++index) {
      const size_t width = Characters(texts[index]);
      if (width <= kWidestColumn) widths_[index] = std::max(widths_[index], width);
    }
  }
  for (const auto& texts : std::exchange(held_, {})) PrintLine(texts);
}

void TablePrinter::PrintLine(const std::vector<std::string>& texts) {
  std::string line;
  for (size_t index = 0; index < texts.size(); ++index) {
    const std::string padding(widths_[index] - std::min(widths_[index], Characters(texts[index])),
                              ' ');
    const bool is_last = index + 1 == texts.size();
    if (is_numeric_[index]) line += padding;
    line += texts[index];
    if (!is_last) line += (is_numeric_[index] ? "" : padding) + "  ";
  }
  output_.Write(line + '\n');
}

void Print(const Table& table, TableStyle style, Output& output) {
  TablePrinter printer(table.columns, style, output);
  for (const Row& row : table.rows) printer.Add(row);
  printer.Finish();
}

}  // namespace tailfin::analysis
