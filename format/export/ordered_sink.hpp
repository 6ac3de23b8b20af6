#pragma once

#include <string>
#include <vector>

#include "common/base/output_file.hpp"
#include "format/model/sink.hpp"

namespace tailfin::exports {

// Cells and bytes of text that are sorted at a time, counted in cells: 32 MiB.
inline constexpr size_t kSortedCells = 4 << 20;

struct Event {
  const model::Chunk& chunk;
  const model::EventType& type;
  const model::Strings& strings;
  const model::EventTable& table;
  size_t row;
};

// The base of exports that list events one by one. They come in order of start within a chunk, or
// within each stretch of kSortedCells of a larger one. Of two that start together the longer is
// first.
class OrderedSink : public model::Sink {
 public:
  explicit OrderedSink(Output& output) : output_(output) {}

  void Write(const model::Chunk& chunk, const model::Batch& batch) final;
  void EndChunk(const model::Chunk& chunk) override { Flush(chunk); }

 protected:
  virtual void Append(const Event& event, std::string& out) = 0;

 private:
  void Flush(const model::Chunk& chunk);

  Output& output_;
  std::vector<model::Batch> batches_;
  size_t cells_ = 0;
};

// Text that is made once for each constant of a chunk.
class TextCache {
 public:
  void Reset(model::Id count) { texts_.assign(count + 1, {}); }

  template <class Make>
  const std::string& Get(model::Id id, Make make) {
    if (texts_[id].empty()) texts_[id] = make();
    return texts_[id];
  }

 private:
  std::vector<std::string> texts_;
};

}  // namespace tailfin::exports
