// This is the hot path of `print --json`, so it joins text by hand. A Boost.JSON value would
// allocate for each event, escape the same type, thread and method names each time, and write 0.5
// as 5E-1. Boost.JSON still escapes the strings.
#include <fmt/format.h>

#include "format/export/cells.hpp"
#include "format/export/exports.hpp"
#include "format/export/ordered_sink.hpp"

namespace tailfin::exports {
namespace {

using model::Id;

class JsonLines final : public OrderedSink {
 public:
  using OrderedSink::OrderedSink;

  void BeginChunk(const model::Chunk& chunk) override {
    const model::Constants& constants = chunk.constants;
    openings_.Reset(constants.types.count());
    threads_.Reset(constants.threads.count());
    methods_.Reset(constants.methods.count());
    process_ = chunk.process.host.empty() ? "" : R"(,"host":)" + JsonString(chunk.process.host);
    std::string labels;
    for (const auto& [key, value] : chunk.process.labels)
      labels += (labels.empty() ? "" : ",") + JsonString(key) + ':' + JsonString(value);
    if (!labels.empty()) process_ += R"(,"labels":{)" + labels + '}';
    keys_.assign(constants.types.count() + 1, {});
  }

 private:
  void Append(const Event& event, std::string& out) override {
    const auto& [chunk, type, strings, table, row] = event;
    out += openings_.Get(table.type, [&] {
      return fmt::format(R"({{"type":{},"time":")", JsonString(event.type.name));
    });
    out += model::FormatUtc(table.start(row));
    out += R"(","duration":)";
    out += fmt::format_int(table.duration(row)).c_str();
    AppendThread(chunk, table.thread(row), out);

    std::vector<std::string>& keys = keys_[table.type];
    for (size_t index = 0; index < type.fields.size(); ++index) {
      if (index == keys.size()) {
        keys.push_back((index == 0 ? "" : ",") + JsonString(type.fields[index].name) + ':');
      }
      out += keys[index];
      AppendJson(type.fields[index], table.field(index, row), chunk.constants, strings, out);
    }
    AppendStack(chunk.constants, chunk.constants.stacks[table.stack(row)], out);
  }

  void AppendThread(const model::Chunk& chunk, Id id, std::string& out) {
    out += threads_.Get(id, [&] {
      const model::Thread& thread = chunk.constants.threads[id];
      return fmt::format(R"({},"pid":{},"tid":{},"thread":{},"fields":{{)", process_,
                         chunk.process.pid, thread.os_id,
                         id == model::kNone ? "null" : JsonString(thread.name()));
    });
  }

  void AppendStack(const model::Constants& constants, const model::Stack& stack, std::string& out) {
    out += R"(},"stack":[)";
    for (const Id frame : stack.frames) {
      const Id method = constants.frames[frame].method;
      out += methods_.Get(method, [&] { return JsonString(constants.MethodName(method)) + ','; });
    }
    if (!stack.frames.empty()) out.pop_back();
    out += stack.truncated ? "],\"truncated\":true}\n" : "]}\n";
  }

  std::string process_;  // Its host and labels.
  TextCache openings_, threads_, methods_;
  std::vector<std::vector<std::string>> keys_;  // By type and field.
};

}  // namespace

std::unique_ptr<model::Sink> MakeJsonLines(Output& output) {
  return std::make_unique<JsonLines>(output);
}

}  // namespace tailfin::exports
