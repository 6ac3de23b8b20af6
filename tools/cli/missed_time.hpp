// Completes the recording of `tailfin run -o` with the CPU time that the kernel has counted for the
// command and its descendants, and that no stream has.
#pragma once

#include <sys/types.h>

#include <string>

#include "format/model/sink.hpp"

namespace tailfin::cli {

// What the kernel says of a command that has ended.
struct CommandUsage {
  pid_t pid = 0;
  std::string name;
  model::Nanos own = 0;
  model::Nanos with_descendants = 0;  // Those that were waited for.
};

// Passes a recording on, and adds up the counts in it.
class MissedTime final : public model::Sink {
 public:
  MissedTime(CommandUsage usage, model::Sink& next) : usage_(std::move(usage)), next_(next) {}

  void BeginChunk(const model::Chunk& chunk) override;
  void Write(const model::Chunk& chunk, const model::Batch& batch) override;
  void EndChunk(const model::Chunk& chunk) override { next_.EndChunk(chunk); }

  // Call it after the last chunk. Gives the number of events that it has added.
  uint64_t AddRest();

 private:
  uint64_t AddProcess(pid_t pid, const std::string& name, model::Nanos cpu_time);

  const CommandUsage usage_;
  model::Sink& next_;
  std::string host_;
  bool has_command_ = false;
  model::Nanos counted_ = 0;
};

}  // namespace tailfin::cli
