#include "agent/jvm/instrument/classfile/stack_map.hpp"

#include <algorithm>

namespace tailfin::classfile {
namespace {

// A frame's first byte. Around kSameExtended lie the frames that drop or append up to 3 locals.
constexpr int kSameWithOneItem = 64;
constexpr int kFirstReserved = 128;
constexpr int kSameWithOneItemExtended = 247;
constexpr int kSameExtended = 251;
constexpr int kFull = 255;
constexpr int kMostChanged = 3;

void ReadTypes(ByteReader& reader, int count, FrameTypes& types) {
  for (; count > 0 && reader.ok(); --count) {
    const auto tag = static_cast<FrameType::Tag>(reader.U1());
    if (tag > FrameType::kUninitialized) reader.Fail();
    types.push_back({tag, tag >= FrameType::kObject ? reader.U2() : uint16_t{0}});
  }
}

void PutTypes(std::string& out, std::span<const FrameType> types) {
  for (const FrameType& type : types) {
    PutU1(out, type.tag);
    if (type.tag >= FrameType::kObject) PutU2(out, type.operand);
  }
}

// Changes the previous frame's locals and stack into this one's, and gives the offset's delta.
uint32_t ReadFrame(ByteReader& reader, Frame& frame) {
  const int form = reader.U1();
  const uint32_t delta = form < kFirstReserved ? form % kSameWithOneItem : reader.U2();
  frame.stack.clear();
  if (form < kFirstReserved || form == kSameWithOneItemExtended) {
    ReadTypes(reader, form >= kSameWithOneItem ? 1 : 0, frame.stack);
  } else if (form == kFull) {
    frame.locals.clear();
    ReadTypes(reader, reader.U2(), frame.locals);
    ReadTypes(reader, reader.U2(), frame.stack);
  } else if (form >= kSameExtended) {
    ReadTypes(reader, form - kSameExtended, frame.locals);
  } else if (form > kSameWithOneItemExtended && kSameExtended - form <= std::ssize(frame.locals)) {
    frame.locals.resize(frame.locals.size() - (kSameExtended - form));
  } else {
    reader.Fail();
  }
  return delta;
}

void PutFrame(std::string& out, const Frame& frame, uint32_t delta, const FrameTypes& previous) {
  const size_t shared = std::min(frame.locals.size(), previous.size());
  const ptrdiff_t growth = std::ssize(frame.locals) - std::ssize(previous);
  const bool extends =
      std::equal(previous.begin(), previous.begin() + shared, frame.locals.begin());
  if (extends && growth == 0 && frame.stack.size() <= 1) {
    if (delta < kSameWithOneItem) {
      PutU1(out, delta + frame.stack.size() * kSameWithOneItem);
    } else {
      PutU1(out, frame.stack.empty() ? kSameExtended : kSameWithOneItemExtended);
      PutU2(out, delta);
    }
    PutTypes(out, frame.stack);
  } else if (extends && std::abs(growth) <= kMostChanged && frame.stack.empty()) {
    PutU1(out, kSameExtended + growth);
    PutU2(out, delta);
    PutTypes(out, std::span(frame.locals).subspan(shared));
  } else {
    PutU1(out, kFull);
    PutU2(out, delta);
    for (const FrameTypes* types : {&frame.locals, &frame.stack}) {
      PutU2(out, types->size());
      PutTypes(out, *types);
    }
  }
}

}  // namespace

FrameType FrameType::Of(std::string_view descriptor, ConstantPool& pool) {
  switch (KindOf(descriptor)) {
    case Kind::kLong:
      return {kLong};
    case Kind::kFloat:
      return {kFloat};
    case Kind::kDouble:
      return {kDouble};
    case Kind::kReference:
      // An array's class is named by its descriptor.
      if (descriptor[0] == 'L') descriptor = descriptor.substr(1, descriptor.size() - 2);
      return {kObject, pool.AddClass(descriptor)};
    default:
      return {kInteger};
  }
}

FrameTypes FirstLocals(ClassFile& file, const Method& method, const Signature& signature) {
  FrameTypes locals;
  if (method.IsConstructor() && !file.super_name().empty()) {
    locals.push_back({FrameType::kUninitializedThis});
  } else if (!method.Has(Method::kStatic)) {
    locals.push_back({FrameType::kObject, file.this_class()});
  }
  for (const std::string_view parameter : signature.parameters) {
    locals.push_back(FrameType::Of(parameter, file.pool()));
  }
  return locals;
}

Problem ReadStackMap(std::string_view table, const FrameTypes& first, std::vector<Frame>& frames) {
  ByteReader reader(table);
  Frame frame{0, first, {}};
  size_t types = 0;
  for (int count = reader.U2(); count > 0 && reader.ok(); --count) {
    frame.position += ReadFrame(reader, frame) + (frames.empty() ? 0 : 1);
    types += frame.locals.size() + frame.stack.size();
    if (types > kMaxFrameTypes) return kTooManyFrames;
    frames.push_back(frame);
  }
  return reader.IsDone() ? "" : "its stack map is malformed";
}

std::string WriteStackMap(std::span<const Frame> frames, const FrameTypes& first) {
  std::string out;
  PutU2(out, frames.size());
  const FrameTypes* previous = &first;
  uint32_t next_position = 0;
  for (const Frame& frame : frames) {
    PutFrame(out, frame, frame.position - next_position, *previous);
    previous = &frame.locals;
    next_position = frame.position + 1;
  }
  return out;
}

}  // namespace tailfin::classfile
