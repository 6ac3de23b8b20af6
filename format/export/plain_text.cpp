#include <fmt/format.h>

#include "common/base/text.hpp"
#include "format/export/cells.hpp"
#include "format/export/exports.hpp"
#include "format/export/ordered_sink.hpp"

namespace tailfin::exports {
namespace {

using model::Id;
using model::Unit;

std::string Describe(const model::Field& field, uint64_t cell, const Event& event) {
  const auto text = CellText(field, cell, event.chunk.constants, event.strings);
  if (!text) return "N/A";
  if (field.kind == model::FieldKind::kString) return '"' + Printable(*text) + '"';
  if (field.kind >= model::FieldKind::kString) return Printable(*text);
  const double number = CellNumber(field, cell).value_or(0);
  if (field.unit == Unit::kFraction) return fmt::format("{:.2f}%", number * 100);
  if (field.kind > model::FieldKind::kLong) return *text;
  const auto time = static_cast<model::Nanos>(cell);
  if (field.unit == Unit::kTimestamp) return model::FormatLocal(time);
  if (field.unit == Unit::kNanoseconds) {
    return time == model::kTimeForever ? "forever" : model::FormatDuration(time);
  }
  return field.unit == Unit::kBytes && number >= 0 ? FormatBytes(cell) : Printable(*text);
}

class PlainText final : public OrderedSink {
 public:
  PlainText(Output& output, size_t stack_depth) : OrderedSink(output), stack_depth_(stack_depth) {}

  void BeginChunk(const model::Chunk& chunk) override {
    threads_.Reset(chunk.constants.threads.count());
    frames_.Reset(chunk.constants.frames.count());
  }

 private:
  void Append(const Event& event, std::string& out) override {
    const auto& [chunk, type, strings, table, row] = event;
    out += model::FormatLocal(table.start(row), 6);
    (out += "  ") += Printable(type.name);
    if (type.has_duration) (out += "  ") += model::FormatDuration(table.duration(row));
    AppendThread(chunk, table.thread(row), out);
    for (size_t index = 0; index < type.fields.size(); ++index) {
      const model::Field& field = type.fields[index];
      out += fmt::format("    {} = {}\n", Printable(field.name),
                         Describe(field, table.field(index, row), event));
    }
    AppendStack(chunk.constants, chunk.constants.stacks[table.stack(row)], out);
  }

  void AppendThread(const model::Chunk& chunk, Id id, std::string& out) {
    out += threads_.Get(id, [&] {
      const model::Thread& thread = chunk.constants.threads[id];
      if (id == model::kNone) return fmt::format("  pid {}\n", chunk.process.pid);
      return fmt::format("  pid {}  tid {} \"{}\"\n", chunk.process.pid, thread.os_id,
                         Printable(thread.name()));
    });
  }

  void AppendStack(const model::Constants& constants, const model::Stack& stack, std::string& out) {
    if (stack_depth_ == 0) return;
    const size_t shown = std::min(stack.frames.size(), stack_depth_);
    for (size_t depth = 0; depth < shown; ++depth) {
      const Id id = stack.frames[depth];
      out += frames_.Get(id, [&] {
        const int line = constants.frames[id].line;
        return fmt::format("      at {}{}\n", Printable(constants.FrameName(id)),
                           line > 0 ? fmt::format(":{}", line) : "");
      });
    }
    if (shown < stack.frames.size()) {
      out += fmt::format("      ... {} more\n", stack.frames.size() - shown);
    }
    if (stack.truncated) out += fmt::format("      {}\n", kTruncatedFrame);
  }

  size_t stack_depth_;
  TextCache threads_, frames_;
};

}  // namespace

std::unique_ptr<model::Sink> MakePlainText(Output& output, size_t stack_depth) {
  return std::make_unique<PlainText>(output, stack_depth);
}

}  // namespace tailfin::exports
