// Samples a process from outside, on a thread that exists only while there is need: its waiting
// threads for --wall, and the running ones that no agent samples.
#pragma once

#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

#include "daemon/observe/perf_sampler.hpp"
#include "daemon/observe/wall_sampler.hpp"

namespace tailfin::daemon {

class Observer final : public Contributor {
 public:
  // `memory` is null for a process that has no agent.
  Observer(symbols::TargetFiles files, std::shared_ptr<const SharedMemory> memory)
      : files_(std::move(files)), memory_(std::move(memory)) {}
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  ~Observer() override;

  void Contribute(ChunkSeries& series, Moment moment) override;
  // Without an agent it throws if the process cannot be sampled as asked.
  void Configure(const wire::Settings* settings) override;
  void Receive(std::string_view word, std::string_view argument, const Descriptor&) override;
  std::vector<std::string> TakeNotices() override { return std::exchange(notices_, {}); }

 private:
  // What the thread is to work with from now on.
  struct Samplers {
    std::shared_ptr<PerfSampler> perf;
    std::shared_ptr<WallSampler> wall;
  };

  const ProcessThreads& process();
  std::shared_ptr<PerfSampler> MakePerfSampler(const PerfPlan& plan);
  void Notify(const std::string& message);
  void HandToThread(Samplers samplers);
  void Wake() const;
  void Sleep(const Samplers& working) const;
  void Run();

  const symbols::TargetFiles files_;
  const pid_t pid_ = files_.pid();
  const std::shared_ptr<const SharedMemory> memory_;
  const bool has_agent_ = memory_ != nullptr;

  // The event loop's own.
  std::optional<ProcessThreads> process_;
  PerfPlan plan_;
  model::Nanos wall_interval_ = 0;
  bool has_within_ = false;
  bool wants_hooks_ = false;
  bool samples_all_ = !has_agent_;
  std::set<pid_t> inner_ids_;  // The threads that the agent has handed over.
  std::vector<std::string> notices_;
  std::thread thread_;
  Descriptor wake_;  // Set under mutex_, once.

  std::mutex mutex_;
  Samplers samplers_;
  std::string thread_pattern_;
  bool is_running_ = false;
  uint64_t settlings_asked_ = 0, settlings_done_ = 0;
  std::condition_variable settled_;
  Observations ready_;
};

}  // namespace tailfin::daemon
