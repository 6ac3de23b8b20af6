#include "tools/cli/thread_report.hpp"

#include <fmt/core.h>

#include "common/base/text.hpp"
#include "format/export/json.hpp"

namespace tailfin::cli {
namespace {

using ReportedThread = ThreadReport::Thread;
using Cycle = std::vector<const ReportedThread*>;

std::string DescribeWait(const ReportedThread& thread) {
  const std::string held =
      thread.owner.empty() ? "" : fmt::format(", held by \"{}\"", Printable(thread.owner));
  const std::string id = thread.owner_id != 0 ? fmt::format(" (tid {})", thread.owner_id) : "";
  return fmt::format("waits for {}{}{}", Printable(thread.waiting_for), held, id);
}

boost::json::value TextOrNull(const std::string& text) {
  return text.empty() ? nullptr : boost::json::value(exports::JsonText(text));
}

}  // namespace

void PrintAsText(const ThreadReport& report) {
  fmt::print("Process {} ({}) at {}: {}\n", report.pid, Printable(report.name),
             model::FormatLocal(report.time), Counted(report.threads.size(), "thread"));
  for (const Cycle& cycle : report.ListDeadlocks()) {
    fmt::print("\nDeadlock\n");
    for (const ReportedThread* thread : cycle) {
      fmt::print("    \"{}\" (tid {}) {}\n", Printable(thread->name), thread->id,
                 DescribeWait(*thread));
    }
  }
  for (const ReportedThread& thread : report.threads) {
    const std::string place =
        thread.is_virtual && thread.id == 0
            ? "virtual"
            : fmt::format("{}tid {}", thread.is_virtual ? "virtual, on " : "", thread.id);
    fmt::print("\n\"{}\"  {}  {}\n", Printable(thread.name), place, Printable(thread.state));
    if (!thread.waiting_for.empty()) fmt::print("  {}\n", DescribeWait(thread));
    for (const ThreadReport::Frame& frame : thread.stack) {
      fmt::print("    {}{}\n", Printable(frame.method),
                 frame.line > 0 ? fmt::format(":{}", frame.line) : "");
    }
    if (thread.is_truncated) fmt::print("    [truncated]\n");
  }
}

void PrintAsJson(const ThreadReport& report) {
  namespace json = boost::json;
  using exports::JsonText;
  json::array threads, deadlocks;
  for (const ReportedThread& thread : report.threads) {
    json::array stack, lines;
    for (const ThreadReport::Frame& frame : thread.stack) {
      stack.emplace_back(JsonText(frame.method));
      lines.push_back(frame.line > 0 ? json::value(frame.line) : nullptr);
    }
    threads.emplace_back(json::object{{"name", JsonText(thread.name)},
                                      {"tid", thread.id},
                                      {"virtual", thread.is_virtual},
                                      {"state", JsonText(thread.state)},
                                      {"stack", std::move(stack)},
                                      {"lines", std::move(lines)},
                                      {"truncated", thread.is_truncated},
                                      {"waitingFor", TextOrNull(thread.waiting_for)},
                                      {"owner", TextOrNull(thread.owner)}});
  }
  for (const Cycle& cycle : report.ListDeadlocks()) {
    json::array names;
    for (const ReportedThread* thread : cycle) names.emplace_back(JsonText(thread->name));
    deadlocks.emplace_back(std::move(names));
  }
  fmt::print("{}\n", json::serialize(json::object{{"pid", report.pid},
                                                  {"name", JsonText(report.name)},
                                                  {"time", model::FormatUtc(report.time)},
                                                  {"threads", std::move(threads)},
                                                  {"deadlocks", std::move(deadlocks)}}));
}

}  // namespace tailfin::cli
