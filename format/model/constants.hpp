// What the events of one chunk refer to. Constants refer to each other by Id, never in a cycle.
// A `trace_id` is the agent's name for an artifact: it is the same in every chunk of a stream, and
// 0 where the producer had none.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tailfin::model {

// A position in one table of one chunk.
using Id = uint32_t;
inline constexpr Id kNone = 0;

// How a cell is to be read: integers are sign-extended unless unsigned, floats of both widths
// are the bits of a double, a string is an index into its batch, and the rest are Ids.
enum class FieldKind : uint8_t {
  kBool,
  kByte,
  kShort,
  kChar,
  kInt,
  kLong,
  kFloat,
  kDouble,
  kString,
  kThread,
  kStack,
  kClass,
  kMethod,
  kClassLoader,
  kModule,
  kPackage,
};

enum class Unit : uint8_t { kNone, kNanoseconds, kTimestamp, kBytes, kFraction };

struct Field {
  std::string name;
  FieldKind kind = FieldKind::kLong;
  Unit unit = Unit::kNone;
  bool is_unsigned = false;
  std::string label = {};
  bool operator==(const Field&) const = default;
};

struct EventType {
  std::string name;
  std::string label = {};
  bool has_duration = false;
  bool has_stack = false;
  std::string thread_field = {};  // "eventThread" or "sampledThread"; empty if there is no thread.
  std::vector<Field> fields = {};

  std::optional<size_t> FindField(std::string_view field_name) const;
  bool operator==(const EventType&) const = default;
};

struct Thread {
  uint64_t trace_id = 0;
  uint64_t os_id = 0;
  std::string os_name = {};
  uint64_t java_id = 0;  // 0 unless it is a Java thread.
  std::string java_name = {};
  bool is_virtual = false;

  const std::string& name() const { return java_id != 0 ? java_name : os_name; }
};

struct ClassLoader {
  uint64_t trace_id = 0;
  std::string name = {};
  std::string type_name = {};
};

struct Module {
  uint64_t trace_id = 0;
  std::string name = {};  // Empty for a loader's unnamed module.
  Id class_loader = kNone;
};

struct Package {
  uint64_t trace_id = 0;
  std::string name = {};  // With dots.
  Id module = kNone;
};

struct Class {
  uint64_t trace_id = 0;
  std::string name = {};  // As Class.getName gives it.
  Id class_loader = kNone;
  Id package = kNone;
  uint32_t modifiers = 0;
  bool hidden = false;
};

struct NativeModule {
  uint64_t trace_id = 0;
  std::string path = {};
  std::string build_id = {};  // In hexadecimal.
};

// A Java method has a holder. A native function has none, and a module if it came from a file.
struct Method {
  uint64_t trace_id = 0;
  std::string name = {};
  Id holder = kNone;
  std::string descriptor = {};
  uint32_t modifiers = 0;
  bool hidden = false;
  Id native_module = kNone;
  std::string source_file = {};
};

enum class FrameKind : uint8_t {
  kJava,  // Interpreted or compiled: the producer could not tell.
  kInterpreted,
  kCompiled,
  kInlined,
  kNative,
  kVm,
  kKernel,
};

// The daemon first writes a native frame as a module and an address, and later adds its Symbol.
// Readers apply symbols, so the frames of every stack that a Sink sees have methods.
struct Frame {
  Id method = kNone;
  int32_t line = -1;
  int32_t bci = -1;
  FrameKind kind = FrameKind::kJava;
  Id native_module = kNone;
  uint64_t address = 0;  // As the module's own symbol table counts.
  bool operator==(const Frame&) const = default;
};

struct Stack {
  std::vector<Id> frames;  // Leaf first.
  bool truncated = false;  // Frames are missing at the root end.
};

struct Symbol {
  Id frame = kNone;
  std::vector<Id> frames = {};  // Innermost first.
};

// Entry kNone is a blank, so a missing reference needs no test before use.
template <class T>
class Table {
 public:
  Id Add(T constant) {
    entries_.push_back(std::move(constant));
    return count();
  }
  const T& operator[](Id id) const { return entries_[id]; }
  T& operator[](Id id) { return entries_[id]; }
  // The ids in use are 1 to count().
  Id count() const { return static_cast<Id>(entries_.size() - 1); }

 private:
  std::vector<T> entries_{1};
};

struct Constants {
  Table<EventType> types;
  Table<Thread> threads;
  Table<ClassLoader> class_loaders;
  Table<Module> modules;
  Table<Package> packages;
  Table<Class> classes;
  Table<NativeModule> native_modules;
  Table<Method> methods;
  Table<Frame> frames;
  Table<Stack> stacks;
  Table<Symbol> symbols;

  // "com.acme.Svc.handle" for a Java method; a native function's own name.
  std::string MethodName(Id method) const;
  std::string FrameName(Id frame) const { return MethodName(frames[frame].method); }

  // The highest id that a field of this kind may hold; nothing if it holds no id.
  std::optional<Id> CountOf(FieldKind kind) const;

  // Puts each Symbol's frames in the place of the frame that it explains, and names the
  // remaining nameless frames by module and address.
  void ApplySymbols();
};

}  // namespace tailfin::model
