// One stream's chunks, one after another, and whatever adds to them besides the agent.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "daemon/ingest/event_decoder.hpp"

namespace tailfin::settings {
struct Settings;
}

namespace tailfin::symbols {
class Module;
}

namespace tailfin::daemon {

class ChunkSeries;

enum class Moment {
  kRoutine,   // At least once a second, and after each drain.
  kFlush,     // Somebody is about to read the chunk.
  kSeal,      // The chunk is about to be sealed.
  kEnd,       // The stream has ended; kSeal follows.
  kReplaced,  // The same, because the process has become another program.
};

// Adds events or symbols of the daemon's own. It is called on the stream's thread, which must get
// back to draining within milliseconds: slow work belongs on another.
class Contributor {
 public:
  virtual ~Contributor() = default;
  virtual void Contribute(ChunkSeries& series, Moment moment) = 0;
  // Whether another thread is at work on something for this chunk. A dump or a rotation then waits
  // for it, and draining goes on.
  virtual bool IsBusy() const { return false; }

  // These come on the event loop's thread, so they may overlap with Contribute.
  // The process's settings, at first and after each change; null while it is detached.
  virtual void Configure(const settings::Settings* /*settings*/) {}
  // What does not work as asked, for whoever has just changed the settings.
  virtual std::vector<std::string> TakeNotices() { return {}; }
  // A message from the agent that the daemon does not know. The descriptor may be closed.
  virtual void Receive(std::string_view /*word*/, std::string_view /*argument*/,
                       const Descriptor& /*descriptor*/) {}
};

class ChunkSeries {
 public:
  ChunkSeries(Repository& repository, model::Process process, Definitions& definitions)
      : repository_(repository), process_(std::move(process)), definitions_(definitions) {}

  // Both begin a chunk if none is open.
  OpenChunk& chunk();
  EventDecoder& decoder();
  bool has_chunk() const { return chunk_ != nullptr; }
  Definitions& definitions() { return definitions_; }
  // Changes with each new chunk, whose constants have ids of their own.
  uint64_t generation() const { return generation_; }

  // Lets the contributors add, and writes what they did.
  void Gather(Moment moment);
  // The same for those that are busy. True if any still is.
  bool GatherFromBusy();
  // True if there was a chunk to seal.
  bool Seal();
  // After a failed write.
  void Abandon();
  // Why the disk has refused the open chunk; empty if it has not.
  std::string refusal() const { return chunk_ ? chunk_->refusal() : ""; }
  bool IsFull(const Limits& limits) const { return chunk_ && chunk_->IsFull(limits); }

  std::vector<std::shared_ptr<Contributor>> contributors;
  // For the namer: the modules of new frames, whose files may no longer be found by their paths.
  std::set<std::shared_ptr<const symbols::Module>> opened_modules;
  // While a flush lasts: the calls that were open as it began, and have not been seen to end.
  OpenCalls open_calls;
  // If it is set, chunks go there instead of the repository.
  std::string* aside = nullptr;
  // While the disk refuses: new chunks go to the repository's queue.
  bool queues = false;

 private:
  Repository& repository_;
  model::Process process_;
  Definitions& definitions_;
  std::unique_ptr<OpenChunk> chunk_;
  std::unique_ptr<EventDecoder> decoder_;
  uint64_t generation_ = 0;
};

}  // namespace tailfin::daemon
