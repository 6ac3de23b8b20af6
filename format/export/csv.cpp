#include <fmt/format.h>

#include <map>

#include "common/base/error.hpp"
#include "common/base/text.hpp"
#include "format/export/cells.hpp"
#include "format/export/exports.hpp"
#include "format/export/ordered_sink.hpp"

namespace tailfin::exports {
namespace {

// The most that SQLite imports. All the JDK's event types together need about 600.
constexpr size_t kMaxColumns = 2000;
// No cell holds this, so it can end a row that waits for its last columns.
constexpr char kRowEnd = '\0';

// A spreadsheet runs text that begins like a formula, quoted or not, unless an apostrophe leads.
void AppendText(std::string_view bytes, std::string& out) {
  const size_t first = std::min(bytes.find_first_not_of(' '), bytes.size());
  const bool looks_like_formula = bytes.substr(first, 1).find_first_of("=+-@\t\r\n") == 0;
  out += looks_like_formula ? "\"'" : "\"";
  for (const char c : ValidUtf8(bytes)) {
    if (c == '"') out += c;
    c == kRowEnd ? out += "\\x00" : out += c;
  }
  out += '"';
}

struct RowFile final : Output {
  void Write(std::string_view bytes) override { file.Write(bytes); }
  File file = File::Temporary();
};

// A column for each name of a field. The last event may bring a new one, so the rows wait in a
// temporary file until the heading is known.
class Csv final : public OrderedSink {
 public:
  Csv(Output& output, std::unique_ptr<RowFile> spool)
      : OrderedSink(*spool), output_(output), spool_(std::move(spool)) {}

  void BeginChunk(const model::Chunk& chunk) override {
    layouts_.assign(chunk.constants.types.count() + 1, {});
  }

  void Finish() override {
    output_.Write(heading_ + "\r\n");
    constexpr size_t kBlockSize = 256 << 10;
    uint64_t row = 0;
    size_t width = 0;
    std::string block;
    for (uint64_t at = 0; !(block = spool_->file.Read(at, kBlockSize)).empty();
         at += block.size()) {
      std::string_view rest = block;
      for (size_t end = 0; (end = rest.find(kRowEnd)) != std::string_view::npos; ++row) {
        while (width < first_row_of_column_.size() && first_row_of_column_[width] <= row) ++width;
        output_.Write(rest.substr(0, end));
        output_.Write(std::string(first_row_of_column_.size() - width, ',') + "\r\n");
        rest.remove_prefix(end + 1);
      }
      output_.Write(rest);
    }
  }

 private:
  // The index of the field in each column that the type has.
  using Layout = std::map<size_t, size_t>;

  void Append(const Event& event, std::string& out) override {
    const auto& [chunk, type, strings, table, row] = event;
    const model::Thread& thread = chunk.constants.threads[table.thread(row)];
    AppendText(type.name, out);
    out += fmt::format(",{},{},{},{},", model::FormatUtc(table.start(row)), table.duration(row),
                       chunk.process.pid, thread.os_id);
    if (table.thread(row) != model::kNone) AppendText(thread.name(), out);
    out += ',';
    AppendCell({.name = {}, .kind = model::FieldKind::kStack}, table.stack(row), event, out);

    Layout& layout = layouts_[table.type];
    for (size_t index = layout.size(); index < type.fields.size(); ++index) {
      layout.emplace(ColumnOf(type.fields[index].name, layout), index);
    }
    size_t width = 0;
    for (const auto& [column, index] : layout) {
      out.append(column + 1 - std::exchange(width, column + 1), ',');
      AppendCell(type.fields[index], table.field(index, row), event, out);
    }
    out.append(first_row_of_column_.size() - width, ',');
    out += kRowEnd;
    ++rows_;
  }

  static void AppendCell(const model::Field& field, uint64_t cell, const Event& event,
                         std::string& out) {
    const auto text = CellText(field, cell, event.chunk.constants, event.strings);
    if (!text) return;
    IsNumeric(field) ? void(out += *text) : AppendText(*text, out);
  }

  size_t ColumnOf(std::string name, const Layout& taken) {
    const auto is_taken = [&] {
      const auto found = columns_.find(name);
      return found != columns_.end() && (found->second == kFixed || taken.contains(found->second));
    };
    while (is_taken()) name.insert(0, "fields.");
    const auto [entry, is_new] = columns_.try_emplace(name, first_row_of_column_.size());
    if (columns_.size() > kMaxColumns) {
      throw Error(fmt::format(
          "these events need over {} columns, too many for a .csv file; choose some with --events",
          kMaxColumns));
    }
    if (is_new) {
      AppendText(name, heading_ += ',');
      first_row_of_column_.push_back(rows_);
    }
    return entry->second;
  }

  static constexpr size_t kFixed = SIZE_MAX;

  Output& output_;
  std::unique_ptr<RowFile> spool_;
  std::string heading_ = "type,time,duration,pid,tid,thread,stack";
  std::map<std::string, size_t> columns_{{"type", kFixed}, {"time", kFixed}, {"duration", kFixed},
                                         {"pid", kFixed},  {"tid", kFixed},  {"thread", kFixed},
                                         {"stack", kFixed}};
  std::vector<uint64_t> first_row_of_column_;  // Of those after the fixed ones.
  uint64_t rows_ = 0;
  std::vector<Layout> layouts_;  // By type.
};

}  // namespace

std::unique_ptr<model::Sink> MakeCsv(Output& output) {
  return std::make_unique<Csv>(output, std::make_unique<RowFile>());
}

}  // namespace tailfin::exports
