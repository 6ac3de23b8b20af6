// --jdk-events in the daemon. The reading has a thread of its own, and chunks of its own, so that
// it never holds up the agent's events.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "daemon/control/contributors.hpp"
#include "daemon/features/jdk_events/import.hpp"

namespace tailfin::daemon {

class Importer final : public Contributor {
 public:
  // Letting go of the result does not wait for a JFR file that never answers.
  static std::shared_ptr<Importer> Make(const StreamContext& context, symbols::TargetFiles files);
  ~Importer() override;

  void Configure(const settings::Settings* settings) override;
  void Receive(std::string_view word, std::string_view argument, const Descriptor&) override;
  void Contribute(ChunkSeries& series, Moment moment) override;
  bool IsBusy() const override;

 private:
  struct Orders {
    JdkEventSelection selection;
    std::optional<Import::Start> start = {};  // Nothing while the JVM does not record for us.
    model::Nanos changed_at = 0;
    bool marks_gap = false;
  };

  Importer(const StreamContext& context, symbols::TargetFiles files);
  // Ends the reading. False if the thread is still at work.
  bool Close();

  // These two are under the mutex.
  bool IsStalled() const;
  void Order(std::optional<Import::Start> start);
  void Run();
  std::vector<model::Loss> Obey(const Orders& orders);

  Repository& repository_;
  const model::Process process_;
  const symbols::TargetFiles files_;
  const bool has_agent_;
  const std::function<bool(std::string_view, int)> send_to_agent_;
  std::optional<Import> import_;  // Only the thread touches it.

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Orders orders_;
  uint64_t rounds_asked_ = 0, rounds_done_ = 0;
  std::optional<std::chrono::steady_clock::time_point> round_start_;  // Nothing between rounds.
  std::vector<model::Loss> losses_;
  std::optional<model::Nanos> resumes_at_;
  bool is_closed_ = false;
  std::thread thread_;
};

}  // namespace tailfin::daemon
