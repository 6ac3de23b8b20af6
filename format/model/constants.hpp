// What the events of one chunk refer to. Constants refer to each other by Id. Only a path through
// a Value or a ClassLoader's type can be a cycle.
// A `trace_id` is the agent's name for an artifact: it is the same in every chunk of a stream, and
// 0 where the producer had none.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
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
  kValue,  // A structure or an array. Only a .jfr file brings these.
};

enum class Unit : uint8_t { kNone, kNanoseconds, kTimestamp, kBytes, kFraction };

// A cell of kNanoseconds or kTimestamp may hold these, as the JDK's do.
inline constexpr int64_t kTimeNotAvailable = INT64_MIN;
inline constexpr int64_t kTimeForever = INT64_MAX;

// As a .jfr file gave it. The elements of an array have the keys "value-0", "value-1" and so on.
struct Annotation {
  std::string type_name;
  std::vector<std::pair<std::string, std::string>> attributes = {};
  bool operator==(const Annotation&) const = default;
};

struct Field {
  std::string name;
  FieldKind kind = FieldKind::kLong;
  Unit unit = Unit::kNone;
  bool is_unsigned = false;
  std::string label = {};
  // The rest is for fields that came from a .jfr file, and lets them go back into one.
  std::string type_name = {};  // Of a Declaration; for a string, that of its wrapper if it has one.
  bool is_pooled = false;      // Stored by key, and so able to be null.
  std::vector<Annotation> annotations = {};
  bool operator==(const Field&) const = default;
};

// A knob that the JDK has for an event type, such as its threshold.
struct Setting {
  std::string name;
  std::string type_name = {};
  std::string default_value = {};
  std::vector<Annotation> annotations = {};
  bool operator==(const Setting&) const = default;
};

struct EventType {
  std::string name;
  std::string label = {};
  bool has_duration = false;
  bool has_stack = false;
  std::string thread_field = {};  // "eventThread" or "sampledThread"; empty if there is no thread.
  std::vector<Field> fields = {};
  // The rest is for types that came from a .jfr file.
  uint64_t trace_id = 0;
  std::vector<Annotation> annotations = {};
  std::vector<Field> standard_fields = {};  // How it declared start, duration, thread and stack.
  std::vector<Setting> settings = {};

  std::optional<size_t> FindField(std::string_view field_name) const;
  bool operator==(const EventType&) const = default;
};

// A type of a .jfr file that is no event: a structure, an array, an annotation or a setting.
// Fields, annotations and settings name it, and a chunk has at most one of each name.
struct Declaration {
  std::string name;
  std::string super_type = {};
  bool is_simple = false;  // It stands for its one field.
  bool is_array = false;   // Its one field describes every element.
  std::vector<Field> fields = {};
  std::vector<Annotation> annotations = {};

  const Field& FieldOf(size_t cell) const { return fields[is_array ? 0 : cell]; }
  bool operator==(const Declaration&) const = default;
};

// A cell for each field of its Declaration, or for each element. A string's cell counts from 1
// into `texts`, and 0 is null.
struct Value {
  Id declaration = kNone;
  std::vector<uint64_t> cells = {};
  std::vector<std::string> texts = {};
};

struct Thread {
  uint64_t trace_id = 0;
  uint64_t os_id = 0;
  std::string os_name = {};
  uint64_t java_id = 0;  // 0 unless it is a Java thread.
  std::string java_name = {};
  bool is_virtual = false;
  Id group = kNone;  // A Value.

  const std::string& name() const { return java_id != 0 ? java_name : os_name; }
};

struct ClassLoader {
  uint64_t trace_id = 0;
  std::string name = {};
  std::string type_name = {};
  Id type = kNone;  // The Class of that name, where the producer gave more than the name.
};

struct Module {
  uint64_t trace_id = 0;
  std::string name = {};  // Empty for a loader's unnamed module.
  Id class_loader = kNone;
  std::string version = {};
  std::string location = {};
};

struct Package {
  uint64_t trace_id = 0;
  std::string name = {};  // With dots.
  Id module = kNone;
  bool exported = false;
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
  kPython,
  kGo,
  kJavaScript,
};

// The daemon first writes a native frame as a module and an address, and later adds its Symbol.
// Readers apply symbols, so the frames of every stack that a Sink sees have methods.
struct Frame {
  Id method = kNone;
  int32_t line = -1;
  int32_t bci = -1;
  FrameKind kind = FrameKind::kJava;
  Id native_module = kNone;
  uint64_t address = 0;     // As the module's own symbol table counts.
  Id foreign_kind = kNone;  // A Value, if a .jfr file has a word of its own for the kind.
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
  Table<Declaration> declarations;
  Table<Value> values;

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
