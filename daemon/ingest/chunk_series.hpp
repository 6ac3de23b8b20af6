// One stream's chunks, one after another, and the contributors that add to them.
#pragma once

#include <memory>
#include <vector>

#include "daemon/ingest/contributor.hpp"
#include "daemon/ingest/event_decoder.hpp"

namespace tailfin::daemon {

class ChunkSeries {
 public:
  ChunkSeries(ChunkOutput& output, model::Process process, Definitions& definitions)
      : output_(&output), process_(std::move(process)), definitions_(definitions) {}

  // Contributors are called in the order in which they were added.
  void AddContributor(std::shared_ptr<Contributor> contributor);
  // Later chunks go to `output`. No chunk may be open.
  void SetOutput(ChunkOutput& output);
  // Later chunks have these.
  void SetLabels(const settings::Labels& labels) { process_.labels = labels; }

  // These three begin a chunk if none is open.
  OpenChunk& chunk();
  Resolver& resolver();
  EventDecoder& decoder();
  bool has_chunk() const { return chunk_ != nullptr; }
  Definitions& definitions() { return definitions_; }
  // Changes with each new chunk, whose constants have ids of their own.
  uint64_t generation() const { return generation_; }

  // Calls `call` for each contributor. One that throws leaves a gap in the recording, with the
  // cause, and the others go on. One that keeps throwing is not called again. A DiskRefusal is no
  // fault of the contributor's, and is passed on.
  void ForEachContributor(const std::function<void(Contributor&)>& call);
  // Failures are counted once for each pass of the recorder.
  void BeginPass() { ++pass_; }
  // Lets the contributors add, and writes what they did.
  void Gather(Phase phase);
  bool IsAnyContributorBusy() const;

  // Writes the rows so far as a block; see OpenChunk::Write.
  bool WriteBlock(uint64_t serial = 0);
  // True if there was a chunk to seal.
  bool Seal();
  // Forgets the open chunk without sealing it, after a failed write.
  void Abandon();
  // Why the disk has refused the open chunk; empty if it has not.
  std::string refusal() const { return chunk_ ? chunk_->refusal() : ""; }
  bool IsFull(const Limits& limits) const { return chunk_ && chunk_->IsFull(limits); }

 private:
  static constexpr int kMostFailures = 10;
  // After this many passes without a failure, the earlier ones no longer count.
  static constexpr uint64_t kPassesToForgive = 100;

  struct Member {
    std::shared_ptr<Contributor> contributor;
    int failures = 0;
    uint64_t last_failed_pass = 0;
  };

  void NoteFailure(Member& member, const std::exception& error);

  ChunkOutput* output_;
  model::Process process_;
  Definitions& definitions_;
  std::vector<Member> members_;
  std::unique_ptr<OpenChunk> chunk_;
  std::unique_ptr<Resolver> resolver_;
  std::unique_ptr<EventDecoder> decoder_;
  uint64_t generation_ = 0;
  uint64_t pass_ = 1;
};

}  // namespace tailfin::daemon
