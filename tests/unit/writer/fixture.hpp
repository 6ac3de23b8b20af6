// A live stream in this process with a reader beside it, and a way to act at each step of a write.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <thread>

#include "tests/unit/writer/pool_reader.hpp"
#include "tests/unit/writer/writes.hpp"

namespace tailfin::testing {

class LiveStream {
 public:
  LiveStream() { agent::Stream::SetLive(&stream); }
  LiveStream(const LiveStream&) = delete;
  LiveStream& operator=(const LiveStream&) = delete;
  ~LiveStream() {
    agent::test_hooks = {};
    reader.FreeBlocks();
    stream.CloseDescriptor();
    stream.Retire(true);
  }

  // The events that have been committed since the last call.
  std::vector<PoolEvent> TakeEvents() {
    reader.Drain();
    return std::exchange(reader.events, {});
  }

  agent::Stream& stream = Create();
  PoolReader reader{stream.layout()};

 private:
  static agent::Stream& Create() {
    agent::Stream* const created = agent::Stream::Create(wire::kMinPoolSize);
    if (created == nullptr) throw std::system_error(errno, std::generic_category());
    return *created;
  }
};

// Runs `action` once, when the calling thread has taken `skipped` steps and then one more.
inline void AtStep(size_t skipped, std::function<void()> action) {
  static size_t left;
  static std::function<void()> pending;
  left = skipped;
  pending = std::move(action);
  agent::test_hooks.on_step = [](agent::Step /*step*/) {
    if (left-- != 0) return;
    agent::test_hooks.on_step = nullptr;
    pending();
  };
}

inline std::vector<agent::Step> StepsOf(const Write& write) {
  static std::vector<agent::Step> steps;
  const LiveStream live;
  write.prepare();
  agent::test_hooks.on_step = [](agent::Step step) { steps.push_back(step); };
  write.run();
  return std::exchange(steps, {});
}

// Has a test body run once for each step of each kind of write.
class AtEachStep : public ::testing::TestWithParam<Write> {
 protected:
  // `body` gets the number of steps before the one to act at, and whether that one or an earlier
  // one commits the event.
  static void ForEachStep(const std::function<void(size_t step, bool is_committed)>& body) {
    const std::vector<agent::Step> steps = StepsOf(GetParam());
    const auto last_commit = std::find(steps.rbegin(), steps.rend(), agent::Step::kCommitted);
    ASSERT_NE(last_commit, steps.rend());
    for (size_t step = 0; step < steps.size() && !HasFailure(); ++step) {
      SCOPED_TRACE(::testing::Message() << "step " << step << ", of kind " << int(steps[step]));
      body(step, step + 1 >= static_cast<size_t>(steps.rend() - last_commit));
    }
  }

  static void Prepare(LiveStream& live) {
    GetParam().prepare();
    live.TakeEvents();
  }
};

inline std::vector<std::string> TypesOf(const std::vector<PoolEvent>& events) {
  std::vector<std::string> types;
  types.reserve(events.size());
  for (const PoolEvent& event : events) types.push_back(event.type);
  return types;
}

}  // namespace tailfin::testing
