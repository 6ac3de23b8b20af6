// What triggers add to a recording from outside the process: that one has fired, where each thread
// is, and what the memory is used for. A JVM's agent describes its Java threads and objects itself.
#pragma once

#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>

#include "common/process/symbols/target_files.hpp"
#include "daemon/ingest/chunk_series.hpp"

namespace tailfin::daemon {

class Inspector final : public Contributor {
 public:
  using SendToAgent = std::function<bool(std::string_view message, int descriptor)>;

  Inspector(symbols::TargetFiles files, SendToAgent send_to_agent);

  // These come on the event loop's thread, and return at once.
  void NoteFiring(const std::string& condition, wire::TraceId thread);
  // An OS id and a trace id of 0 mean every thread.
  void ListThreads(pid_t os_id = 0, wire::TraceId thread = 0);
  void ListHeap();

  void Contribute(ChunkSeries& series, Moment moment) override;
  bool IsBusy() const override;

 private:
  using Finding = std::function<void(ChunkSeries& series)>;

  void Start(std::function<Finding()> look);

  const symbols::TargetFiles files_;
  const SendToAgent send_to_agent_;
  mutable std::mutex mutex_;
  std::deque<std::future<Finding>> findings_;
};

}  // namespace tailfin::daemon
