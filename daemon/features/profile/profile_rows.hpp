// Counts as events of one chunk.
#pragma once

#include <unordered_map>

#include "daemon/ingest/open_chunk.hpp"
#include "format/wire/profile.hpp"

namespace tailfin::daemon {

// What all events of one reading share.
struct ProfileReading {
  model::Nanos time = 0;
  int32_t every = 1;
  bool is_partial = false;
};

// The meanings are copies, and not trusted.
class ProfileRows {
 public:
  ProfileRows(OpenChunk& chunk, const wire::ProfileArea& area) : chunk_(chunk), area_(area) {}

  void Begin(const ProfileReading& reading) { reading_ = reading; }
  void AddMethod(wire::NameOffset method, uint64_t invocations, uint64_t loops);
  void AddBranch(const wire::CellMeaning& meaning, uint64_t taken, uint64_t not_taken);
  void AddLoop(const wire::CellMeaning& meaning, uint64_t count);
  void AddCase(const wire::CellMeaning& meaning, uint64_t count);
  void AddDirectCall(const wire::CellMeaning& meaning, uint64_t count);
  void AddType(const wire::CellMeaning& meaning, uint64_t count);

 private:
  enum Type { kMethod, kBranch, kLoop, kSwitch, kDirectCall, kType, kTypes };

  static const model::EventType& TypeOf(Type type);
  void AddRow(Type type, wire::NameOffset method, const wire::CodePlace* place,
              std::initializer_list<uint64_t> own);
  std::string TakeText(size_t& offset) const;
  void CountText(size_t size);
  model::Id ClassId(const std::string& internal_name);
  model::Id MethodId(wire::NameOffset name);

  OpenChunk& chunk_;
  const wire::ProfileArea& area_;
  ProfileReading reading_;
  size_t text_size_ = 0;
  std::array<model::Id, kTypes> types_{};
  std::unordered_map<std::string, model::Id> classes_;
  std::unordered_map<wire::NameOffset, model::Id> methods_;
};

}  // namespace tailfin::daemon
