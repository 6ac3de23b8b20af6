#pragma once

#include <deque>
#include <string>
#include <vector>

#include "format/jfr/type_catalog.hpp"

namespace tailfin::jfr {

// Encodes cells for one chunk, and puts each constant that they use into its type's pool.
// One tick is a nanosecond, and tick 0 is at `tick_origin`.
class ValueWriter {
 public:
  ValueWriter(const model::Constants& constants, TypeCatalog& catalog, model::Nanos tick_origin);

  // `text` is the value of a string.
  void Write(const OutputField& field, uint64_t cell, std::string_view text, Encoder& out) {
    if (field.kind == model::FieldKind::kLong && field.scale.unit == model::Unit::kNone) {
      return out.Varint(cell);
    }
    parts_ = 0;
    WriteNested(field, cell, text, 0, out);
  }

  // A structure that is blank but for one number.
  void WriteOneMember(const OutputType& type, size_t member, uint64_t cell, Encoder& out);

  // Keys for the public copy of an event that has no stack or no thread.
  uint64_t StandInStackKey();
  uint64_t StandInThreadKey();

  // Puts the constants that are still waiting into their pools.
  void FinishConstants() {
    if (!waiting_.empty()) WriteWaiting();
  }

  size_t pool_bytes() const { return pool_bytes_; }

 private:
  struct Waiting {
    model::FieldKind kind;
    model::Id id;
    OutputType* type;
    uint64_t key;
  };

  void WriteNested(const OutputField& field, uint64_t cell, std::string_view text, int depth,
                   Encoder& out);
  void WriteInteger(const OutputField& field, uint64_t cell, Encoder& out) const;
  void WriteString(const OutputField& field, uint64_t cell, std::string_view text, Encoder& out);
  void WriteValue(const OutputType& type, model::Id id, int depth, Encoder& out);
  uint64_t Key(model::FieldKind kind, OutputType& type, model::Id id);
  uint64_t Key(model::FieldKind kind, model::Id id);
  std::string Identity(model::FieldKind kind, model::Id id) const;
  uint64_t TextKey(OutputType& type, std::string_view text);
  uint64_t SymbolKey(std::string_view text);
  uint64_t FrameKindKey(const model::Frame& frame);
  uint64_t DefineFrameKind(uint64_t key, std::string_view name);
  uint64_t BareClassKey(const std::string& name);
  void AddToPool(OutputType& type, uint64_t key, std::string_view entry);

  void WriteWaiting();
  void WriteConstant(const Waiting& constant, Encoder& out);
  void WriteThread(const model::Thread& thread, const OutputType& type, Encoder& out);
  void WriteClass(const model::Class& type, Encoder& out);
  void WriteMethod(const model::Method& method, Encoder& out);
  void WriteStack(const model::Stack& stack, Encoder& out);

  const model::Constants& constants_;
  TypeCatalog& catalog_;
  model::Nanos tick_origin_;
  OutputType& strings_;
  OutputType& symbols_;
  OutputType& frame_kinds_;
  // By FieldKind and id; 0 until its first use.
  std::vector<std::vector<uint64_t>> keys_;
  std::vector<OutputType*> type_of_kind_;
  // References may form cycles, so a constant gets its key at once and its entry later.
  std::vector<Waiting> waiting_;
  std::deque<std::string> texts_;
  // Where each frame lies in `frames_`, ready to be copied into a stack.
  std::vector<std::pair<uint32_t, uint32_t>> frame_places_;
  Encoder frames_, entry_;
  size_t pool_bytes_ = 0;
  size_t parts_ = 0;
  bool is_in_pool_ = false;
  uint64_t stand_in_stack_ = 0;
};

}  // namespace tailfin::jfr
