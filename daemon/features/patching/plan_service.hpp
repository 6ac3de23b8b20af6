// Answers an agent's requests for patches (format/wire/patch_plan.hpp), each on a thread of its
// own.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <string>

#include "common/process/symbols/target_files.hpp"
#include "daemon/ingest/chunk_series.hpp"

namespace tailfin::daemon {

class PlanService final : public Contributor {
 public:
  explicit PlanService(symbols::TargetFiles files) : files_(std::move(files)) {}

  void Contribute(ChunkSeries& /*series*/, Moment /*moment*/) override {}
  void Receive(std::string_view word, std::string_view argument,
               const Descriptor& descriptor) override;

 private:
  const symbols::TargetFiles files_;
  const std::shared_ptr<std::atomic<int>> jobs_ = std::make_shared<std::atomic<int>>(0);
};

// For `run`, whose pattern may be meant for any of its processes: the error of an item that has
// matched nothing in process `pid`, nor in any other since `since`. Empty if there is none, or if a
// JVM has been traced since then.
std::string FindUnmatchedItem(pid_t pid, model::Nanos since);

}  // namespace tailfin::daemon
