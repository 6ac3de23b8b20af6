#include "tools/analysis/endings.hpp"

#include <fmt/core.h>

#include <cstring>

#include "tools/analysis/fields.hpp"

namespace tailfin::analysis {

bool Ending::has_run_out_of_memory() const {
  return is_killed_for_memory || (exhausted_at != 0 && time != 0 && status != 0 &&
                                  time - exhausted_at < 30 * model::kSecond);
}

std::string Ending::Describe() const {
  if (is_killed_for_memory) return "ended by the out-of-memory killer";
  std::string text = !signal.empty()           ? "killed by " + signal
                     : status.value_or(0) != 0 ? fmt::format("exited with {}", *status)
                                               : "";
  if (!message.empty()) text += ": " + message;
  if (has_run_out_of_memory())
    text += text.empty() ? "ended after an OutOfMemoryError" : " after an OutOfMemoryError";
  return text;
}

bool Endings::Reads(const model::EventType& type) {
  return type.name == "tailfin.ProcessEnd" || type.name == "tailfin.FatalSignal" ||
         type.name == "tailfin.OutOfMemoryKill" || type.name == "jdk.JavaErrorThrow";
}

void Endings::Write(const model::Chunk& chunk, const model::Batch& batch) {
  const auto ending = [&]() -> Ending& {
    return by_stream_[{chunk.process.host, chunk.process.pid, chunk.process.stream}];
  };
  ForEachRowOf("tailfin.ProcessEnd", chunk, batch, [&](const EventRow& event) {
    ending().time = event.start();
    const int64_t number = event.Integer("status");
    if (event.Text("cause") == "exit") ending().status = number;
    if (event.Text("cause") != "signal" || ending().is_crash) return;
    const char* const name = sigabbrev_np(static_cast<int>(number));
    ending().signal =
        name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", number);
  });
  ForEachRowOf("tailfin.FatalSignal", chunk, batch, [&](const EventRow& event) {
    ending().time = std::max(ending().time, event.start());
    ending().signal = event.Text("name");
    ending().message = event.Text("message");
    ending().is_crash = true;
  });
  ForEachRowOf("tailfin.OutOfMemoryKill", chunk, batch,
               [&](const EventRow& /*event*/) { ending().is_killed_for_memory = true; });
  ForEachRowOf("jdk.JavaErrorThrow", chunk, batch, [&](const EventRow& event) {
    if (event.Text("thrownClass") != "java.lang.OutOfMemoryError") return;
    ending().exhausted_at = std::max(ending().exhausted_at, event.start());
  });
}

Ending Endings::Of(const model::Process& process) const {
  const auto found = by_stream_.find({process.host, process.pid, process.stream});
  return found != by_stream_.end() ? found->second : Ending();
}

}  // namespace tailfin::analysis
