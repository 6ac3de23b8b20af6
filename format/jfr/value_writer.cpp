#include "format/jfr/value_writer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/base/error.hpp"

namespace tailfin::jfr {
namespace {

using model::FieldKind;
using model::Id;
using model::kNone;

constexpr size_t kKinds = static_cast<size_t>(FieldKind::kValue) + 1;
// A longer string goes into the pool, where it takes room once however often it is used.
constexpr size_t kLongestInlineString = 48;
constexpr size_t kMaxPartsPerCell = 2 << 20;

// "a.b.C/0x1f" becomes "a/b/C.0x1f", as the JVM spells a hidden class inside.
std::string InternalName(std::string name) {
  for (size_t at = 0; at < name.size(); ++at) {
    const bool before_digit = name[at + 1] >= '0' && name[at + 1] <= '9';
    if (name[at] == '.' || name[at] == '/') name[at] = before_digit ? '.' : '/';
  }
  return name;
}

// A key, and whether the chunk still needs its entry. One identity has one key throughout a file.
std::pair<uint64_t, bool> LastingKey(OutputType& type, const std::string& identity) {
  uint64_t& key = type.ids->key_of_identity[std::hash<std::string>()(identity)];
  if (key == 0) key = ++type.ids->last_key;
  return {key, type.lasting_keys.insert(key).second};
}

// async-profiler's converter takes a frame's kind from its key, which it reads as one byte. The JDK
// has the first four keys too.
constexpr std::array<std::string_view, 7> kFrameKindsByKey{
    "Interpreted", "JIT compiled", "Inlined", "Native", "C++", "Kernel", "C1 compiled"};
constexpr uint64_t kCompiledKey = 1;
constexpr uint64_t kNativeKey = 3;
constexpr uint64_t kKernelKey = 5;
// It draws a frame by the key's lowest four bits, and fails on those that it does not know.
constexpr uint64_t kKeyCycle = 16;

void WriteInt(uint64_t value, Encoder& out) { out.Varint(static_cast<uint32_t>(value)); }
void WriteBool(bool value, Encoder& out) { out.Byte(value ? 1 : 0); }

}  // namespace

ValueWriter::ValueWriter(const model::Constants& constants, TypeCatalog& catalog,
                         model::Nanos tick_origin)
    : constants_(constants),
      catalog_(catalog),
      tick_origin_(tick_origin),
      strings_(catalog.Standard(TypeNameOf(FieldKind::kString))),
      symbols_(catalog.Standard(kSymbolType)),
      frame_kinds_(catalog.Standard(kFrameTypeType)),
      keys_(kKinds),
      type_of_kind_(kKinds),
      frame_places_(constants.frames.count() + 1) {
  for (size_t kind = 0; kind < kKinds; ++kind) {
    keys_[kind].resize(constants.CountOf(static_cast<FieldKind>(kind)).value_or(0) + 1);
  }
}

void ValueWriter::WriteNested(const OutputField& field, uint64_t cell, std::string_view text,
                              int depth, Encoder& out) {
  switch (field.kind) {
    case FieldKind::kBool:
      return WriteBool(cell != 0, out);
    case FieldKind::kFloat:
      return out.BigEndian(std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(cell))),
                           4);
    case FieldKind::kDouble:
      return out.BigEndian(cell, 8);
    case FieldKind::kString:
      return WriteString(field, cell, text, out);
    case FieldKind::kValue: {
      if (field.type == nullptr) return out.Tag(StringTag::kNull);
      const bool fits = field.type->source != kNone &&
                        constants_.values[static_cast<Id>(cell)].declaration == field.type->source;
      const Id id = fits ? static_cast<Id>(cell) : kNone;
      if (field.is_pooled) return out.Varint(Key(field.kind, *field.type, id));
      return WriteValue(*field.type, id, depth + 1, out);
    }
    default:
      if (field.is_pooled) return out.Varint(Key(field.kind, *field.type, static_cast<Id>(cell)));
      return WriteInteger(field, cell, out);
  }
}

void ValueWriter::WriteInteger(const OutputField& field, uint64_t cell, Encoder& out) const {
  const auto time = static_cast<model::Nanos>(cell);
  if (time != model::kTimeNotAvailable && time != model::kTimeForever) {
    if (field.scale.nanos_per_step > 1) {
      cell = time / field.scale.nanos_per_step;
    } else if (field.scale.unit == model::Unit::kTimestamp && field.scale.nanos_per_step == 0) {
      cell -= tick_origin_;
    }
  }
  if (field.kind == FieldKind::kLong) return out.Varint(cell);
  if (field.kind == FieldKind::kInt) return WriteInt(cell, out);
  if (field.kind == FieldKind::kByte) return out.Byte(static_cast<uint8_t>(cell));
  out.Varint(static_cast<uint16_t>(cell));
}

void ValueWriter::WriteString(const OutputField& field, uint64_t cell, std::string_view text,
                              Encoder& out) {
  if (field.is_pooled) return out.Varint(cell == 0 ? 0 : TextKey(*field.type, text));
  if (cell == 0) return out.Tag(StringTag::kNull);
  // Pyroscope's parser fails on a pooled string inside a constant.
  if (text.size() <= kLongestInlineString || field.keeps_text_inline || is_in_pool_)
    return out.Text(text);
  out.Tag(StringTag::kPooled);
  out.Varint(TextKey(strings_, text));
}

// A structure that is not pooled cannot be null, so kNone gives one full of blanks.
void ValueWriter::WriteValue(const OutputType& type, Id id, int depth, Encoder& out) {
  const model::Value& value = constants_.values[id];
  const bool is_array = type.declaration.is_array;
  const size_t count = is_array ? value.cells.size() : type.fields.size();
  if (depth > 2 * kMaxNesting || (parts_ += count) > kMaxPartsPerCell) {
    throw Error(
        "a value is too large or nested too deeply for a .jfr file; leave its type out with "
        "--events");
  }
  if (is_array) out.Varint(count);
  for (size_t index = 0; index < count; ++index) {
    const OutputField& field = type.fields[is_array ? 0 : index];
    const std::optional<size_t> place =
        type.cell_of_field.empty() ? index : type.cell_of_field[index];
    const uint64_t cell = id != kNone && place ? value.cells[*place] : 0;
    const bool has_text = field.kind == FieldKind::kString && cell != 0;
    WriteNested(field, cell, has_text ? value.texts[cell - 1] : std::string_view(), depth, out);
  }
}

uint64_t ValueWriter::Key(FieldKind kind, OutputType& type, Id id) {
  uint64_t& key = keys_[static_cast<size_t>(kind)][id];
  if (key != 0 || id == kNone) return key;
  bool is_new = true;
  if (const std::string identity = Identity(kind, id); identity.empty()) {
    key = ++type.ids->last_key;
  } else {
    std::tie(key, is_new) = LastingKey(type, identity);
  }
  if (is_new) waiting_.push_back({kind, id, &type, key});
  return key;
}

// `jfr view` tells threads, classes and loaders apart by key, so with a new key in each chunk it
// would list a method once for each. Empty for the other kinds.
std::string ValueWriter::Identity(FieldKind kind, Id id) const {
  const model::Constants& c = constants_;
  if (kind == FieldKind::kThread) {
    const model::Thread& thread = c.threads[id];
    const std::vector<std::string>& group = c.values[thread.group].texts;
    return fmt::format("{} {} {} {} {:?} {:?} {:?}", thread.trace_id, thread.os_id, thread.java_id,
                       thread.is_virtual, thread.os_name, thread.java_name,
                       group.empty() ? "" : group[0]);
  }
  if (kind == FieldKind::kClassLoader) {
    const model::ClassLoader& loader = c.class_loaders[id];
    return fmt::format("{} {:?} {:?}", loader.trace_id, loader.name, loader.type_name);
  }
  if (kind != FieldKind::kClass) return {};
  const model::Class& type = c.classes[id];
  const model::ClassLoader& loader = c.class_loaders[type.class_loader];
  const model::Package& package = c.packages[type.package];
  const model::Module& module = c.modules[package.module];
  std::string identity = fmt::format("{} {} {}", type.modifiers, type.hidden, package.exported);
  for (const std::string* text : {&type.name, &loader.name, &loader.type_name, &package.name,
                                  &module.name, &module.version, &module.location}) {
    (identity += '\0') += *text;
  }
  return identity;
}

uint64_t ValueWriter::Key(FieldKind kind, Id id) {
  OutputType*& type = type_of_kind_[static_cast<size_t>(kind)];
  if (type == nullptr) type = &catalog_.Standard(TypeNameOf(kind));
  return Key(kind, *type, id);
}

uint64_t ValueWriter::TextKey(OutputType& type, std::string_view text) {
  if (const auto found = type.key_of_text.find(text); found != type.key_of_text.end()) {
    return found->second;
  }
  const uint64_t key = ++type.ids->last_key;
  type.key_of_text.emplace(texts_.emplace_back(text), key);
  type.pool.Varint(key);
  // async-profiler's converter takes a symbol in no other encoding, even an empty one.
  type.pool.Tag(StringTag::kUtf8);
  type.pool.Varint(text.size());
  type.pool.Bytes(text);
  ++type.pool_entries;
  pool_bytes_ += text.size() + sizeof(std::string);
  return key;
}

uint64_t ValueWriter::SymbolKey(std::string_view text) {
  return text.empty() ? 0 : TextKey(symbols_, text);
}

uint64_t ValueWriter::DefineFrameKind(uint64_t key, std::string_view name) {
  if (frame_kinds_.lasting_keys.insert(key).second) {
    Encoder entry;
    entry.Text(name);
    AddToPool(frame_kinds_, key, entry.bytes());
  }
  return key;
}

uint64_t ValueWriter::FrameKindKey(const model::Frame& frame) {
  const std::vector<std::string>& foreign = constants_.values[frame.foreign_kind].texts;
  const std::string_view name = foreign.empty() ? NameOfFrameKind(frame.kind) : foreign[0];
  const uint64_t fixed = std::ranges::find(kFrameKindsByKey, name) - kFrameKindsByKey.begin();
  if (fixed == kNativeKey) {
    // In a file that knows kernel frames, the converter takes this key for a C function and drops
    // its class. A native method of Java's must keep its class, so it gets another key.
    if (constants_.methods[frame.method].holder != kNone)
      return DefineFrameKind(kKeyCycle + kNativeKey, name);
    DefineFrameKind(kKernelKey, kFrameKindsByKey[kKernelKey]);
  }
  if (fixed < kFrameKindsByKey.size()) return DefineFrameKind(fixed, name);
  uint64_t& key = frame_kinds_.ids->key_of_identity[std::hash<std::string_view>()(name)];
  // A function of another language has no class, and is drawn as native code.
  const uint64_t look = frame.kind > model::FrameKind::kKernel ? kNativeKey : kCompiledKey;
  if (key == 0)
    key = (++frame_kinds_.ids->last_key + (look == kNativeKey ? 1 : 0)) * kKeyCycle + look;
  return DefineFrameKind(key, name);
}

void ValueWriter::WriteOneMember(const OutputType& type, size_t member, uint64_t cell,
                                 Encoder& out) {
  for (size_t index = 0; index < type.fields.size(); ++index)
    Write(type.fields[index], index == member ? cell : 0, {}, out);
}

uint64_t ValueWriter::StandInStackKey() {
  if (stand_in_stack_ != 0) return stand_in_stack_;
  OutputType& methods = catalog_.Standard(TypeNameOf(FieldKind::kMethod));
  OutputType& stacks = catalog_.Standard(TypeNameOf(FieldKind::kStack));
  const uint64_t method = ++methods.ids->last_key;
  Encoder entry;
  for (const uint64_t part :
       {BareClassKey(""), SymbolKey("[no stack]"), SymbolKey(kNativeDescriptor), 0UL, 0UL})
    entry.Varint(part);
  AddToPool(methods, method, entry.bytes());
  entry.Clear();
  constexpr uint64_t kUnknown = UINT32_MAX;  // As a line or a bytecode index.
  for (const uint64_t part :
       {0UL, 1UL, method, kUnknown, kUnknown, FrameKindKey({.kind = model::FrameKind::kNative})})
    entry.Varint(part);
  AddToPool(stacks, stand_in_stack_ = ++stacks.ids->last_key, entry.bytes());
  return stand_in_stack_;
}

uint64_t ValueWriter::StandInThreadKey() {
  OutputType& threads = catalog_.Standard(TypeNameOf(FieldKind::kThread));
  const auto [key, is_new] = LastingKey(threads, "stand-in");
  if (is_new) {
    Encoder entry;
    WriteThread({.os_name = "[no thread]"}, threads, entry);
    AddToPool(threads, key, entry.bytes());
  }
  return key;
}

// A class of which only the name is known.
uint64_t ValueWriter::BareClassKey(const std::string& name) {
  OutputType& type = catalog_.Standard(TypeNameOf(FieldKind::kClass));
  const auto [key, is_new] = LastingKey(type, "bare " + name);
  if (is_new) {
    Encoder entry;
    for (const uint64_t part : {0UL, TextKey(symbols_, EscapeClassName(name)), 0UL, 0UL, 0UL})
      entry.Varint(part);
    AddToPool(type, key, entry.bytes());
  }
  return key;
}

void ValueWriter::AddToPool(OutputType& type, uint64_t key, std::string_view entry) {
  type.pool.Varint(key);
  type.pool.Bytes(entry);
  ++type.pool_entries;
  pool_bytes_ += entry.size();
}

void ValueWriter::WriteWaiting() {
  is_in_pool_ = true;
  while (!waiting_.empty()) {
    const Waiting constant = waiting_.back();
    waiting_.pop_back();
    entry_.Clear();
    parts_ = 0;
    WriteConstant(constant, entry_);
    AddToPool(*constant.type, constant.key, entry_.bytes());
  }
  is_in_pool_ = false;
}

void ValueWriter::WriteConstant(const Waiting& constant, Encoder& out) {
  const Id id = constant.id;
  switch (constant.kind) {
    case FieldKind::kThread:
      return WriteThread(constants_.threads[id], *constant.type, out);
    case FieldKind::kStack:
      return WriteStack(constants_.stacks[id], out);
    case FieldKind::kClass:
      return WriteClass(constants_.classes[id], out);
    case FieldKind::kMethod:
      return WriteMethod(constants_.methods[id], out);
    case FieldKind::kClassLoader: {
      const model::ClassLoader& loader = constants_.class_loaders[id];
      const bool is_bare = loader.type == kNone && !loader.type_name.empty();
      out.Varint(is_bare ? BareClassKey(InternalName(loader.type_name))
                         : Key(FieldKind::kClass, loader.type));
      return out.Varint(SymbolKey(loader.name));
    }
    case FieldKind::kModule: {
      const model::Module& module = constants_.modules[id];
      for (const std::string* text : {&module.name, &module.version, &module.location}) {
        out.Varint(SymbolKey(*text));
      }
      return out.Varint(Key(FieldKind::kClassLoader, module.class_loader));
    }
    case FieldKind::kPackage: {
      const model::Package& package = constants_.packages[id];
      out.Varint(TextKey(symbols_, InternalName(package.name)));
      out.Varint(Key(FieldKind::kModule, package.module));
      return WriteBool(package.exported, out);
    }
    default:
      return WriteValue(*constant.type, id, 0, out);
  }
}

void ValueWriter::WriteThread(const model::Thread& thread, const OutputType& type, Encoder& out) {
  constexpr size_t kGroupField = 4;
  thread.is_virtual&& thread.os_name.empty() ? out.Tag(StringTag::kNull) : out.Text(thread.os_name);
  out.Varint(thread.os_id);
  thread.java_id == 0 && thread.java_name.empty() ? out.Tag(StringTag::kNull)
                                                  : out.Text(thread.java_name);
  out.Varint(thread.java_id);
  WriteNested(type.fields[kGroupField], thread.group, {}, 0, out);
  WriteBool(thread.is_virtual, out);
}

void ValueWriter::WriteClass(const model::Class& type, Encoder& out) {
  out.Varint(Key(FieldKind::kClassLoader, type.class_loader));
  out.Varint(TextKey(symbols_, EscapeClassName(InternalName(type.name))));
  out.Varint(Key(FieldKind::kPackage, type.package));
  WriteInt(type.modifiers, out);
  WriteBool(type.hidden, out);
}

// The JDK's tools fail on a method without a class, or without parentheses in its descriptor. A
// native function's library stands in for its class.
void ValueWriter::WriteMethod(const model::Method& method, Encoder& out) {
  const std::string& path = constants_.native_modules[method.native_module].path;
  const bool is_native = method.holder == kNone;
  out.Varint(is_native ? BareClassKey(path.substr(path.rfind('/') + 1))
                       : Key(FieldKind::kClass, method.holder));
  out.Varint(TextKey(symbols_, method.name));
  const bool is_sound =
      method.descriptor.starts_with('(') && method.descriptor.find(')') != std::string::npos;
  out.Varint(TextKey(symbols_, is_sound    ? method.descriptor
                               : is_native ? kNativeDescriptor
                                           : "()V"));
  WriteInt(method.modifiers, out);
  WriteBool(method.hidden, out);
}

void ValueWriter::WriteStack(const model::Stack& stack, Encoder& out) {
  WriteBool(stack.truncated, out);
  out.Varint(stack.frames.size());
  for (const Id id : stack.frames) {
    auto& [start, size] = frame_places_[id];
    if (size == 0) {
      const model::Frame& frame = constants_.frames[id];
      start = frames_.size();
      frames_.Varint(Key(FieldKind::kMethod, frame.method));
      WriteInt(frame.line, frames_);
      WriteInt(frame.bci, frames_);
      frames_.Varint(FrameKindKey(frame));
      size = frames_.size() - start;
    }
    out.Bytes(frames_.bytes().substr(start, size));
  }
}

}  // namespace tailfin::jfr
