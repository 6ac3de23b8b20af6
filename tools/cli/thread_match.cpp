#include "tools/cli/thread_match.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/text.hpp"
#include "common/process/procfs.hpp"
#include "common/settings/settings.hpp"
#include "format/tfin/reader.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

class Discard final : public model::Sink {
 public:
  void Write(const model::Chunk& /*chunk*/, const model::Batch& /*batch*/) override {}
};

std::string ThreadPatternIn(const std::string& options) {
  settings::Settings settings;
  settings::ApplyOptions(options, settings);
  return settings.threads;
}

// What has been evicted may have had such a thread.
bool MayHaveMatched(DaemonClient& daemon, const control::Stream& stream,
                    const std::string& pattern) {
  if (stream.evicted_events() != 0) return true;
  Discard discard;
  ThreadMatch threads(pattern, discard);
  return std::ranges::any_of(stream.chunks(), [&](const control::Chunk& chunk) {
    const std::optional<File> file = daemon.OpenChunk(chunk);
    if (file) tfin::Read(*file, chunk.size(), {}, threads);
    return !file || threads.has_matched();
  });
}

}  // namespace

bool HasMatchedNoThread(DaemonClient& daemon, const std::string& pattern, model::Nanos since) {
  if (pattern.empty()) return false;
  bool is_used = false;
  const control::Reply reply = daemon.Flush(0);
  for (const control::Stream& stream : reply.streams()) {
    if (stream.began() < since || ThreadPatternIn(stream.settings()) != pattern) continue;
    if (MayHaveMatched(daemon, stream, pattern)) return false;
    is_used = true;
  }
  return is_used;
}

void CheckThreadsFromOutside(DaemonClient& daemon, pid_t pid, const std::string& options) {
  const std::string pattern = ThreadPatternIn(options);
  if (pattern.empty()) return;
  const auto is_observed = [&](const control::Stream& stream) {
    return stream.pid() == static_cast<uint32_t>(pid) && stream.is_outside() && stream.ended() == 0;
  };
  const auto fits = [&](pid_t thread) {
    const auto stat = ProcessStat::Read(pid, thread);
    return stat && settings::MatchesOsThread(pattern, stat->name());
  };
  const control::Reply list = daemon.List(pid);
  if (std::ranges::none_of(list.streams(), is_observed) ||
      std::ranges::any_of(ListNumbers(fmt::format("/proc/{}/task", pid)), fits)) {
    return;
  }
  Tell(
      fmt::format("--threads '{}' matches no thread, but will apply to those that start later; "
                  "`ps -T {}` shows their names",
                  Printable(pattern), pid));
}

}  // namespace tailfin::cli
