// The one interface between the recording of a stream and the daemon's features.
//
// A feature is a folder in daemon/features with a function that makes a Contributor from a
// StreamContext, and one line in daemon/control/features.cpp. It overrides the calls that it needs.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "common/process/symbols/target_files.hpp"
#include "format/model/time.hpp"
#include "format/wire/messages.hpp"

namespace tailfin::control {
class Stream;
}
namespace tailfin::settings {
struct Settings;
}
namespace tailfin::wire {
struct Progress;
}

namespace tailfin::daemon {

struct ArtifactKey;
class ChunkSeries;
class EventDecoder;
class EventLoop;
class Repository;
class SharedMemory;
struct StoredStream;
class StreamRecorder;
class TickConverter;

// What the stream's recorder is doing as it calls a contributor.
enum class Phase {
  kRoutine,   // It has drained, as it does at least once a second.
  kFlush,     // Somebody is about to read the stream.
  kStop,      // The daemon stops, and the next one will continue the stream.
  kEnd,       // The process has ended, or is no longer recorded.
  kReplaced,  // The stream ends because the process has become another program.
  kWaiting,   // After one of the above, it waits until no contributor is busy.
  kSeal,      // The open chunk is about to be sealed. It is too late for new frames to get names.
};

inline bool EndsStream(Phase phase) { return phase == Phase::kEnd || phase == Phase::kReplaced; }

// One pass of the recorder over a stream.
struct Pass {
  Phase phase = Phase::kRoutine;
  model::Nanos time = 0;                // As it began, or as the stream ended.
  model::Nanos window_end = INT64_MAX;  // The latest time that its readers have asked for.
  std::optional<model::Nanos> threads_wanted_since = {};  // Set if a reader wants a thread dump.
  bool wants_holders = false;
};

// Lets a feature report counters from shared memory exactly once, even if the daemon dies.
class ProgressLog {
 public:
  // The value counts as reported once the next block is on disk.
  virtual void Stage(wire::Progress& progress, uint64_t value) = 0;
  virtual void WriteBlock() = 0;

 protected:
  ~ProgressLog() = default;
};

class Contributor {
 public:
  virtual ~Contributor() = default;

  // The calls of this group come in the stream's job, one at a time. They must return within a few
  // milliseconds, since draining waits: slow work belongs on WorkerPool::ForProcessFiles.

  // Adds the feature's events or symbols to the open chunk.
  virtual void Contribute(ChunkSeries& /*series*/, Phase /*phase*/) {}
  // Whether work in the background has, or will have, something for Contribute. A dump or a
  // rotation then waits for it, while draining goes on.
  virtual bool IsBusy() const { return false; }
  // Registers readers for the feature's own kinds of record, once for each chunk.
  virtual void AddRecordReaders(EventDecoder& /*decoder*/) {}
  // At the start of a pass, before anything is drained.
  virtual void BeginPass(const Pass& /*pass*/) {}
  // Lists what the feature's part of shared memory still names. That must stay defined, however
  // long ago it was announced.
  virtual void ListArtifactsInUse(std::vector<ArtifactKey>& /*named*/) const {}
  // Passes each Progress that the feature stages, so that a restarted daemon can settle it.
  virtual void ForEachProgress(const std::function<void(wire::Progress&)>& /*visit*/) const {}
  // Before a block of the agent's events is written. It may change the rows that wait in the open
  // chunk, and stage what follows from them, but must not write.
  virtual void ReviewBlock(ChunkSeries& /*series*/, ProgressLog& /*log*/) {}
  // After the drain of a pass: adds events for what its counters have gained.
  virtual void ReportProgress(ChunkSeries& /*series*/, ProgressLog& /*log*/, const Pass& /*pass*/) {
  }
  // Adds what is still going on, such as open calls. When the stream ends, that goes into its last
  // chunk. For a flush it goes into a chunk that only this reader gets: stored, it would be counted
  // again by every later reader.
  virtual void DescribeOngoing(ChunkSeries& /*series*/, TickConverter& /*clock*/,
                               const Pass& /*pass*/) {}
  // What takes this one's place in the chunk that only a reader gets; null for nothing.
  virtual std::shared_ptr<Contributor> ForDumpOnlyChunk() { return nullptr; }

  // The calls of this group come on the control thread, and may overlap with those above.

  // Once the recorder runs.
  virtual void Start() {}
  // The process's settings, at first and after each change; null while it is detached.
  virtual void Configure(const settings::Settings* /*settings*/) {}
  // What does not work as asked, for whoever has just changed the settings.
  virtual std::vector<std::string> TakeNotices() { return {}; }
  // A message from the agent that is not a reply. The descriptor may be closed.
  virtual void Receive(const wire::from_agent::Message& /*message*/,
                       const Descriptor& /*descriptor*/) {}
  // Adds to what `tailfin ls` learns of the stream.
  virtual void Describe(control::Stream& /*stream*/) {}
  // Each second while the stream rests, in the place of routine passes: the process has no agent's
  // memory, and has not run up to `now`.
  virtual void PollAtRest(model::Nanos /*now*/) {}
  // Before the stream's last pass.
  virtual void End(Phase /*phase*/) {}
};

using Contributors = std::vector<std::shared_ptr<Contributor>>;

// From any thread; it never waits. False if the agent is not listening.
using SendToAgent = std::function<bool(std::string_view encoded_message)>;

// What a feature may know of a stream. The references outlast its contributors, except `stream`.
struct StreamContext {
  EventLoop& loop;
  Repository& repository;
  StreamRecorder& recorder;
  // It has settings only if an earlier daemon began it.
  const StoredStream& stream;
  symbols::TargetFiles files;
  std::shared_ptr<const Descriptor> pidfd;     // Closed if the process had gone before it was seen.
  std::shared_ptr<const SharedMemory> memory;  // Null below the sampling level.
  SendToAgent send_to_agent = {};
  // The signal that a passive agent has noted as fatal, or 0. For the control thread.
  std::function<int()> find_fatal_signal = {};
  // Whether an earlier daemon recorded this program, in this stream or another.
  bool is_resumed = false;
};

}  // namespace tailfin::daemon
