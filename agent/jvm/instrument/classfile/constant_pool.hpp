#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "agent/jvm/instrument/classfile/bytes.hpp"

namespace tailfin::classfile {

// A field or method that an instruction names. A dynamic call has no owner.
struct MemberReference {
  std::string_view owner;
  std::string_view name;
  std::string_view descriptor;
};

struct MethodHandle {
  static constexpr uint8_t kVirtual = 5;
  static constexpr uint8_t kStatic = 6;

  uint8_t kind = 0;
  MemberReference member;
};

// Entries are only ever added, so every index in the class stays valid.
class ConstantPool {
 public:
  // The pool keeps views of the reader's bytes.
  void Read(ByteReader& reader);
  void Write(std::string& out) const;

  // These see the entries that were read. An index of the wrong kind gives empty text.
  std::string_view Utf8(uint16_t index) const;
  std::string_view ClassName(uint16_t index) const;
  MemberReference Member(uint16_t index) const;
  MethodHandle Handle(uint16_t index) const;
  bool IsMethod(uint16_t index) const;
  size_t entries_read() const { return entries_.size(); }

  // Each gives the index of an equal entry if there is one, and 0 if there is no room.
  uint16_t AddUtf8(std::string_view text);
  uint16_t AddInteger(int32_t number);
  uint16_t AddClass(std::string_view name);
  uint16_t AddMethod(const MemberReference& method);
  uint16_t AddHandle(const MethodHandle& handle);
  // Counts the entries for which there was no room.
  size_t refusals() const { return refusals_; }

 private:
  std::string_view Body(uint16_t index, uint8_t tag) const;
  uint16_t AddPair(uint8_t tag, uint16_t first, uint16_t second);
  uint16_t Add(const std::string& entry);

  std::vector<std::string_view> entries_;  // With their tags; empty where an index is unusable.
  std::string_view read_;
  std::string added_;
  uint32_t count_ = 0;
  size_t refusals_ = 0;
  std::unordered_map<std::string, uint16_t> indexes_;  // Filled by the first Add.
};

}  // namespace tailfin::classfile
