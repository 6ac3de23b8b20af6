// What triggers add to a recording from outside the process: that one has fired, where each thread
// is, and what the memory is used for. A JVM's agent describes its Java threads and objects itself.
#pragma once

#include <functional>
#include <future>
#include <list>
#include <memory>
#include <mutex>

#include "common/process/symbols/target_files.hpp"
#include "daemon/ingest/chunk_series.hpp"

namespace tailfin::daemon {

bool IsJvm(pid_t pid);

class Inspector {
 public:
  Inspector(symbols::TargetFiles files, SendToAgent send_to_agent);

  // These come on the control thread, and return at once.
  void NoteFiring(const std::string& condition, wire::TraceId thread);
  // An OS id and a trace id of 0 mean every thread.
  void ListThreads(pid_t os_id, wire::TraceId thread);
  void ListHeap();
  // A dump or a snapshot waits for the second of these. The stream's job may call the first too.
  void FindHolders();
  void NoteHoldersFound();

  // These two come in the stream's job.
  void WriteFindings(ChunkSeries& series);
  bool IsBusy() const;

 private:
  using Finding = std::function<void(ChunkSeries& series)>;

  void Start(std::function<Finding()> look);

  const symbols::TargetFiles files_;
  const SendToAgent send_to_agent_;
  mutable std::mutex mutex_;
  std::list<std::future<Finding>> findings_;
  model::Nanos holders_awaited_until_ = 0;  // On the steady clock; 0 while none are awaited.
  bool are_holders_found_ = false;
};

}  // namespace tailfin::daemon
