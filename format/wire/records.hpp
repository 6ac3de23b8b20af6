// What a block of shared memory holds: records of whole 8-byte words, each an event or a
// definition.
//
//   event      := RecordHeader start [end] [stack id] word-per-field inline-text-bytes
//                 [thread id] [RequestContext]
//   call       := CallRecord [CallDetails thrown returned [receiver argument*]]
//   definition := RecordHeader DefinitionHeader number* (u32-length bytes)*
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "common/settings/limits.hpp"

namespace tailfin::wire {

// Trace ids come from a counter per kind and are never reused; those of stacks and strings are
// hashes of their content. 0 means none.
using TraceId = uint64_t;

// What a definition can define. The comment on each kind lists the numbers of its definition and,
// after the semicolon, the texts. A note is a JFR annotation, and takes three texts: the name of
// the field that it is on, or nothing for the type itself; its own name; and one value.
enum class Artifact : uint32_t {
  kEventType = 1,  // TypeFlags, a FieldShape per field; name, label, a name per field, notes
  kThread,         // OS id, Java id, is virtual; OS name, Java name
  kClassLoader,    // ; name, type name
  kModule,         // class loader; name
  kPackage,        // module; name
  kClass,          // class loader, package, modifiers, is hidden; name
  kMethod,         // class, modifiers, is hidden; name, descriptor
  kNativeModule,   // when it was seen loaded (ns since 1970, or 0); path, build id
  kStack,          // is truncated; the bytes of its Frames, leaf first
  kString,         // ; the text
};

// Smaller values of RecordHeader::what are Artifacts.
inline constexpr uint32_t kFirstTypeId = 32;
inline constexpr size_t kMaxTypes = 16384;
inline constexpr size_t kMaxFields = 64;
inline constexpr size_t kMaxNameSize = 1024;
inline constexpr size_t kMaxStringSize = 64 << 10;
using settings::kMaxFrames;
inline constexpr uint32_t kCallRecordId = kFirstTypeId + kMaxTypes;
// Bits of an event's RecordHeader::what, for the words at the end of its record.
inline constexpr uint32_t kWithContext = uint32_t{1} << 31;
inline constexpr uint32_t kWithThread = uint32_t{1} << 30;

struct RecordHeader {
  uint32_t size;  // Of the whole record; a multiple of 8.
  uint32_t what;  // An Artifact for a definition, else the trace id of the event's type.
};

struct DefinitionHeader {
  TraceId id;
  uint32_t numbers;
  uint32_t texts;
};

inline constexpr size_t RoundUpToWord(size_t size) { return (size + 7) & ~size_t{7}; }

// As in W3C Trace Context.
struct RequestContext {
  uint64_t trace_high;
  uint64_t trace_low;
  uint64_t span;

  bool empty() const { return (trace_high | trace_low | span) == 0; }
  bool operator==(const RequestContext&) const = default;
};

inline constexpr size_t kMaxTracedMethods = 1 << 20;
inline constexpr size_t kMaxValueSize = 1024;
inline constexpr size_t kMaxArguments = 255;

// The id of a traced method, or of its class. These have a range of their own, because they are
// named before the JVM has loaded them.
inline constexpr TraceId TracedId(uint32_t number) { return uint64_t{1} << 60 | number; }
inline constexpr TraceId VirtualThreadId(uint64_t java_id) { return uint64_t{1} << 60 | java_id; }

// A call that has ended. It becomes a jdk.MethodTrace.
struct CallRecord {
  RecordHeader header;
  uint64_t start;
  uint64_t end;
  uint32_t method;     // For TracedId.
  uint32_t text_size;  // Of the values behind its CallDetails; 0 if there are neither.
};

struct CallDetails {
  TraceId stack;
  TraceId thread;
  RequestContext context;
};

// A call's value is a 16-bit length and then its text. This length means that there is no value.
inline constexpr uint16_t kNullValue = 0xFFFF;

inline size_t ValueSize(std::string_view text) {
  return sizeof kNullValue + std::min(text.size(), kMaxValueSize);
}
inline char* PutValue(char* at, std::string_view text) {
  const uint16_t size = text.data() == nullptr ? kNullValue : std::min(text.size(), kMaxValueSize);
  memcpy(at, &size, sizeof size);
  return at + sizeof size + text.copy(at + sizeof size, kMaxValueSize);
}

enum TypeFlags : uint32_t {
  kHasDuration = 1,
  kHasStack = 2,
  kIsSample = 4,  // The thread did not emit the event, but was observed.
};

// Integers are widened to a word, floats are the bits of a double, and artifacts are trace ids.
enum class FieldKind : uint8_t {
  kBool,
  kInt,
  kLong,
  kUnsignedInt,
  kUnsignedLong,
  kFloat,
  kDouble,
  kString,
  kThread,
  kClass,
  kMethod,
  kByte,
  kShort,
  kChar,
  kUnsignedByte,
  kUnsignedShort,
};

enum class Unit : uint8_t { kNone, kNanoseconds, kTimestamp, kBytes, kFraction };

inline constexpr uint64_t FieldShape(FieldKind kind, Unit unit) {
  return static_cast<uint64_t>(kind) | static_cast<uint64_t>(unit) << 8;
}

// A string field's word is the length of its inline bytes, or one of these.
inline constexpr uint64_t kNullString = uint64_t{1} << 62;
inline constexpr uint64_t kStringIdBit = uint64_t{1} << 63;  // Set in every string's trace id.

enum class FrameKind : uint8_t {
  kJava,  // Interpreted or compiled: the walker could not tell.
  kInterpreted,
  kCompiled,
  kInlined,
  kNative,
  kVm,
};

// In the place of an address, in no module: the middle of a stack that is too deep to keep whole.
inline constexpr uint64_t kFramesLeftOut = UINT64_MAX;

// It has no padding, so that equal stacks have equal bytes.
struct Frame {
  uint64_t method_or_address;
  uint32_t line_or_module;
  int32_t bci : 23;
  uint32_t has_address : 1;
  FrameKind kind : 8;

  // -1 stands for a line or bytecode index that is not known.
  static Frame OfMethod(TraceId method, int32_t line, int32_t bci, FrameKind kind) {
    return {method, static_cast<uint32_t>(line), bci, 0, kind};
  }
  // The address is as the module's symbol table counts, or absolute if the module is 0.
  static Frame OfAddress(TraceId module, uint64_t address, FrameKind kind = FrameKind::kNative) {
    return {address, static_cast<uint32_t>(module), -1, 1, kind};
  }
};

}  // namespace tailfin::wire
