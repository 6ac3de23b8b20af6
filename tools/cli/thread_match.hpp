// Finds out whether --threads has selected anything.
#pragma once

#include <string>
#include <utility>

#include "common/settings/pattern.hpp"
#include "format/model/sink.hpp"
#include "tools/cli/daemon_client.hpp"

namespace tailfin::cli {

// True if streams that began since then have this pattern, and no thread that fits it had an event.
bool HasMatchedNoThread(DaemonClient& daemon, const std::string& pattern, model::Nanos since);

// Warns as an agent would, if the process has none and `options` select none of its threads.
void CheckThreadsFromOutside(DaemonClient& daemon, pid_t pid, const std::string& options);

// Looks at a recording as it passes through.
class ThreadMatch final : public model::Sink {
 public:
  ThreadMatch(std::string pattern, model::Sink& next)
      : pattern_(std::move(pattern)), next_(next), has_matched_(pattern_.empty()) {}

  void BeginChunk(const model::Chunk& chunk) override {
    for (model::Id id = 1; id <= chunk.constants.threads.count() && !has_matched_; ++id) {
      const model::Thread& thread = chunk.constants.threads[id];
      const auto matches =
          thread.java_id != 0 ? settings::MatchesPattern : settings::MatchesOsThread;
      has_matched_ = matches(pattern_, thread.name());
    }
    next_.BeginChunk(chunk);
  }
  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    next_.Write(chunk, batch);
  }
  void EndChunk(const model::Chunk& chunk) override { next_.EndChunk(chunk); }

  // True also if there is no pattern.
  bool has_matched() const { return has_matched_; }

 private:
  const std::string pattern_;
  model::Sink& next_;
  bool has_matched_;
};

}  // namespace tailfin::cli
