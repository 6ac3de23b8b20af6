// Where the bytes of a stream's chunks go. An output takes one chunk at a time.
#pragma once

#include "daemon/ingest/disk_refusal.hpp"
#include "daemon/store/repository.hpp"

namespace tailfin::daemon {

class ChunkOutput {
 public:
  virtual ~ChunkOutput() = default;

  // Leaves the last chunk as it is, and gives the start time of a new one.
  virtual model::Nanos BeginChunk() = 0;
  // `totals` include these records. After a DiskRefusal the chunk takes no more.
  virtual void Append(const std::string& records, const tfin::ChunkTotals& totals, bool seals) = 0;
  // Takes events that Append has refused, and that exist nowhere else.
  virtual void KeepRefused(const model::Chunk& /*chunk*/, const model::Batch& /*batch*/) {}
  // Whether the chunk should be sealed now, to bound what the output holds.
  virtual bool IsFull() const { return false; }
};

// The usual one: each block goes to the chunk's file at once.
class DiskOutput final : public ChunkOutput {
 public:
  DiskOutput(Repository& repository, uint64_t stream) : repository_(repository), stream_(stream) {}

  model::Nanos BeginChunk() override;
  void Append(const std::string& records, const tfin::ChunkTotals& totals, bool seals) override;
  void KeepRefused(const model::Chunk& chunk, const model::Batch& batch) override;

 private:
  Repository& repository_;
  const uint64_t stream_;
  model::Nanos start_ = 0;
  bool is_first_ = true;
};

// While the disk refuses: a chunk stays in memory, and goes to the store's backlog once sealed.
class BacklogOutput final : public ChunkOutput {
 public:
  BacklogOutput(Repository& repository, uint64_t stream)
      : repository_(repository), stream_(stream) {}

  model::Nanos BeginChunk() override;
  void Append(const std::string& records, const tfin::ChunkTotals& totals, bool seals) override;
  bool IsFull() const override { return held_.size() >= 256 << 10; }

 private:
  Repository& repository_;
  const uint64_t stream_;
  std::string held_;
};

// Chunks that are never stored, one after another in a string.
class MemoryOutput final : public ChunkOutput {
 public:
  // `take_start` gives start times that no other chunk of the stream has.
  explicit MemoryOutput(std::function<model::Nanos()> take_start)
      : take_start_(std::move(take_start)) {}

  model::Nanos BeginChunk() override { return take_start_(); }
  void Append(const std::string& records, const tfin::ChunkTotals& /*totals*/,
              bool /*seals*/) override {
    bytes_ += records;
  }
  std::string& bytes() { return bytes_; }

 private:
  const std::function<model::Nanos()> take_start_;
  std::string bytes_;
};

// Stores a chunk that has only this loss, at once or as soon as the disk takes it.
void StoreLoss(Repository& repository, const model::Process& process, const model::Loss& loss);

}  // namespace tailfin::daemon
