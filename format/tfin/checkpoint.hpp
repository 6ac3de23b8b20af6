// Constants to and from their protobuf form.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "format/model/sink.hpp"

namespace tailfin::recording {
class Checkpoint;
class Process;
class Stack;
class Value;
}  // namespace tailfin::recording

namespace tailfin::tfin {

// Limits for one chunk. They bound a reader's memory.
inline constexpr size_t kMaxConstantsPerTable = 4 << 20;
inline constexpr size_t kMaxStackFramesPerChunk = 64 << 20;
inline constexpr size_t kMaxFramesPerSymbol = 64;

class CheckpointWriter {
 public:
  // Compresses what `constants` has gained since the last call; empty if that is nothing.
  std::string Next(const model::Constants& constants);

  size_t stack_frames() const { return stack_frames_; }

 private:
  void SaveStack(const model::Constants& constants, model::Id id, recording::Stack& message);

  std::array<model::Id, 16> written_{};  // By table.
  // The first stack seen with each root end, by the hash of that end.
  std::unordered_map<uint64_t, model::Id> stack_by_root_;
  size_t stack_frames_ = 0;
};

class CheckpointReader {
 public:
  explicit CheckpointReader(model::Constants& constants) : constants_(constants) {}

  // Adds a checkpoint's constants. Throws Malformed.
  void Read(std::string_view bytes);

  // While gaps are expected, a missing constant gets a stand-in instead of being an error.
  void ExpectGaps(bool expected) { expect_gaps_ = expected; }

  // Makes sure that a field of this kind can hold `id`, or throws Malformed.
  void Require(model::FieldKind kind, uint64_t id);

 private:
  template <class T>
  model::Id Require(model::Table<T>& table, uint64_t id);
  template <class T>
  T Lost();
  model::Stack LoadStack(const recording::Stack& message);
  model::Value LoadValue(const recording::Value& message);
  void LinkForward(const recording::Checkpoint& checkpoint);

  model::Constants& constants_;
  bool expect_gaps_ = false;
  size_t stack_frames_ = 0;
  size_t lost_constants_ = 0;
  std::unordered_set<model::Id> rootless_;  // Stacks whose last frames were in a lost block.
  size_t parsed_bytes_ = 0;
};

void Save(const model::Process& process, recording::Process& message);
model::Process Load(const recording::Process& message);

}  // namespace tailfin::tfin
