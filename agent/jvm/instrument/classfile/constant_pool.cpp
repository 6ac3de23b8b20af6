#include "agent/jvm/instrument/classfile/constant_pool.hpp"

namespace tailfin::classfile {
namespace {

enum Tag : uint8_t {
  kUtf8 = 1,
  kInteger = 3,
  kFloat,
  kLong,
  kDouble,
  kClass,
  kString,
  kField,
  kMethod,
  kInterfaceMethod,
  kNameAndType,
  kMethodHandle = 15,
  kMethodType,
  kDynamic,
  kDynamicCall,
  kModule,
  kPackage,
};

size_t BodySize(uint8_t tag, ByteReader& reader) {
  switch (tag) {
    case kUtf8:
      return reader.U2();
    case kClass:
    case kString:
    case kMethodType:
    case kModule:
    case kPackage:
      return 2;
    case kMethodHandle:
      return 3;
    case kInteger:
    case kFloat:
    case kField:
    case kMethod:
    case kInterfaceMethod:
    case kNameAndType:
    case kDynamic:
    case kDynamicCall:
      return 4;
    case kLong:
    case kDouble:
      return 8;
    default:
      reader.Fail();
      return 0;
  }
}

}  // namespace

void ConstantPool::Read(ByteReader& reader) {
  count_ = reader.U2();
  const std::string_view start = reader.rest();
  entries_.assign(1, {});
  while (entries_.size() < count_ && reader.ok()) {
    const std::string_view entry = reader.rest();
    const uint8_t tag = reader.U1();
    reader.Take(BodySize(tag, reader));
    entries_.push_back(reader.Since(entry));
    if (tag == kLong || tag == kDouble) entries_.emplace_back();
  }
  if (entries_.size() != count_) reader.Fail();
  if (!reader.ok()) entries_.clear();
  read_ = reader.Since(start);
}

void ConstantPool::Write(std::string& out) const {
  PutU2(out, count_);
  out.append(read_).append(added_);
}

std::string_view ConstantPool::Body(uint16_t index, uint8_t tag) const {
  const bool fits = index < entries_.size() && entries_[index].starts_with(static_cast<char>(tag));
  return fits ? entries_[index].substr(1) : std::string_view();
}

std::string_view ConstantPool::Utf8(uint16_t index) const {
  ByteReader entry(Body(index, kUtf8));
  return entry.Take(entry.U2());
}

std::string_view ConstantPool::ClassName(uint16_t index) const {
  return Utf8(ByteReader(Body(index, kClass)).U2());
}

MemberReference ConstantPool::Member(uint16_t index) const {
  for (const Tag tag : {kMethod, kField, kInterfaceMethod, kDynamicCall}) {
    ByteReader entry(Body(index, tag));
    const uint16_t owner = entry.U2();
    ByteReader name_and_type(Body(entry.U2(), kNameAndType));
    if (!entry.ok()) continue;
    return {tag != kDynamicCall ? ClassName(owner) : "", Utf8(name_and_type.U2()),
            Utf8(name_and_type.U2())};
  }
  return {};
}

MethodHandle ConstantPool::Handle(uint16_t index) const {
  ByteReader entry(Body(index, kMethodHandle));
  return {entry.U1(), Member(entry.U2())};
}

bool ConstantPool::IsMethod(uint16_t index) const {
  return !Body(index, kMethod).empty() || !Body(index, kInterfaceMethod).empty();
}

uint16_t ConstantPool::AddUtf8(std::string_view text) {
  std::string entry(1, kUtf8);
  PutU2(entry, text.size());
  return Add(entry.append(text));
}

uint16_t ConstantPool::AddInteger(int32_t number) {
  return AddPair(kInteger, static_cast<uint32_t>(number) >> 16, number);
}

uint16_t ConstantPool::AddClass(std::string_view name) {
  std::string entry(1, kClass);
  PutU2(entry, AddUtf8(name));
  return Add(entry);
}

uint16_t ConstantPool::AddMethod(const MemberReference& method) {
  const uint16_t owner = AddClass(method.owner);
  const uint16_t name = AddUtf8(method.name);
  return AddPair(kMethod, owner, AddPair(kNameAndType, name, AddUtf8(method.descriptor)));
}

uint16_t ConstantPool::AddHandle(const MethodHandle& handle) {
  std::string entry(1, kMethodHandle);
  PutU1(entry, handle.kind);
  PutU2(entry, AddMethod(handle.member));
  return Add(entry);
}

uint16_t ConstantPool::AddPair(uint8_t tag, uint16_t first, uint16_t second) {
  std::string entry(1, static_cast<char>(tag));
  PutU2(entry, first);
  PutU2(entry, second);
  return Add(entry);
}

// A full pool stays full, so no entry is added that refers to a refused one.
uint16_t ConstantPool::Add(const std::string& entry) {
  if (indexes_.empty()) {
    for (size_t index = 0; index < entries_.size(); ++index) {
      indexes_.emplace(entries_[index], index);
    }
  }
  if (const auto known = indexes_.find(entry); known != indexes_.end()) return known->second;
  if (count_ == kMaxU2) {
    ++refusals_;
    return 0;
  }
  added_ += entry;
  indexes_.emplace(entry, count_);
  return count_++;
}

}  // namespace tailfin::classfile
