// Copies one recording of a JVM's own recorder into the repository, as it grows.
#pragma once

#include "daemon/features/jdk_events/first_weights.hpp"
#include "daemon/features/jdk_events/imported_chunks.hpp"
#include "daemon/features/jdk_events/jfr_repository.hpp"
#include "daemon/features/jdk_events/selection.hpp"
#include "format/jfr/live_reader.hpp"
#include "format/model/loss.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {

class Import final : private jfr::LiveReader::Receiver {
 public:
  // Only events that end from `since` on are taken, and collections that begin from `gc_since` on.
  struct Start {
    model::Nanos since = 0;
    model::Nanos gc_since = 0;
    bool operator==(const Start&) const = default;
  };

  Import(Repository& repository, const model::Process& process, symbols::TargetFiles files,
         Start start);

  // Takes what the JVM has flushed, of the events that end before `until`.
  void CatchUp(const JdkEventSelection& selection, model::Nanos until);
  // `marks_gap` if the JVM was still recording.
  void Finish(bool marks_gap);

  const Start& start() const { return start_; }
  bool has_file() const { return reader_.file() != nullptr; }
  std::vector<model::Loss> TakeLosses() { return std::exchange(losses_, {}); }

 private:
  bool Wants(const model::EventType& type, model::TimeRange span) override;
  void Take(const model::Constants& constants, model::Batch& batch) override;
  void ForgetConstants() override { chunks_.Seal(); }

  void ReadChunk();
  jfr::Clock ClockOfNow(jfr::ChunkHeader header);

  const Start start_;
  JfrRepository source_;
  ImportedChunks chunks_;
  FirstWeights first_weights_;
  jfr::LiveReader reader_{*this};
  bool is_chunk_finished_ = true;
  model::Nanos read_until_ = 0;          // By the headers.
  std::optional<uint64_t> tick_offset_;  // From our ticks to the JVM's.
  std::vector<model::Loss> losses_;
  // While CatchUp lasts.
  const JdkEventSelection* selection_ = nullptr;
  model::Nanos until_ = 0;
};

}  // namespace tailfin::daemon
