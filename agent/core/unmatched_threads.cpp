#include "agent/core/unmatched_threads.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "agent/core/agent.hpp"
#include "agent/platform/os_threads.hpp"
#include "common/settings/pattern.hpp"

namespace tailfin::agent {
namespace {

// Its store releases what the matcher needs to the load in FitsAnyThread.
constinit std::atomic<JavaThreadMatcher> java_matcher{nullptr};

bool FitsAnyThread(std::string_view pattern) {
  if (const JavaThreadMatcher fits = java_matcher; fits != nullptr && fits(pattern)) return true;
  return std::ranges::any_of(ListOtherThreads(), [&](pid_t thread) {
    const std::string name = OsNameOf(thread);
    return name != kWorkerThreadName && settings::MatchesOsThread(pattern, name);
  });
}

class UnmatchedThreads final : public Component {
 public:
  // At launch the threads are yet to start. An attach gives its settings a second time.
  void Configure(const settings::Settings& settings) override {
    if (std::exchange(is_first_, false)) return;
    const size_t hash = std::hash<std::string>()(settings.threads);
    if (std::exchange(judged_hash_, hash) == hash || settings.threads.empty()) return;
    if (FitsAnyThread(settings.threads)) return;
    Notify("--threads '" + settings.threads +
           "' matches no thread, but will apply to those that start later; `tailfin ls --threads` "
           "shows their names");
  }

  void Stop() override { judged_hash_ = 0; }

  void ForgetParent() override {
    is_first_ = true;
    java_matcher = nullptr;
  }

 private:
  bool is_first_ = true;
  size_t judged_hash_ = 0;  // So that other changes of the settings do not repeat the warning.
};

constinit UnmatchedThreads unmatched_threads;

}  // namespace

void SetJavaThreadMatcher(JavaThreadMatcher matcher) { java_matcher = matcher; }

Component& UnmatchedThreadsWarning() { return unmatched_threads; }

}  // namespace tailfin::agent
