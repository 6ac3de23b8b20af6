#include "format/jfr/value_reader.hpp"

#include <algorithm>

namespace tailfin::jfr {
namespace {

using model::FieldKind;
using model::Id;
using model::kNone;
using Shape = InputType::Shape;

constexpr size_t kConstantWeight = 96;
// The whole name stays with the class.
constexpr size_t kLongestLoaderName = 512;

std::string WithDots(std::string name) {
  std::replace(name.begin(), name.end(), '/', '.');
  return name;
}

template <class Signed>
uint64_t Widen(uint64_t bits, bool is_unsigned) {
  if (is_unsigned) return static_cast<std::make_unsigned_t<Signed>>(bits);
  return static_cast<uint64_t>(int64_t{static_cast<Signed>(bits)});
}

}  // namespace

size_t ValueReader::FrameHash::operator()(const model::Frame& frame) const {
  const uint64_t place =
      uint64_t{static_cast<uint32_t>(frame.line)} << 32 | static_cast<uint32_t>(frame.bci);
  return (place * 0x9E3779B97F4A7C15) ^
         (uint64_t{frame.method} << 3 | static_cast<uint8_t>(frame.kind)) ^
         uint64_t { frame.foreign_kind } << 40;
}

ValueReader::ValueReader(const Schema& schema, Pools& pools, const Clock& clock, uint64_t stamp,
                         model::Constants& constants)
    : pools_(pools), clock_(clock), stamp_(stamp), constants_(constants) {
  constants.declarations = schema.declarations();
}

void ValueReader::ReadEvent(const InputType& type, std::string_view body, model::EventTable& table,
                            model::Strings& strings) {
  Cursor in(body);
  row_.assign(table.columns.size(), 0);
  for (const InputField& field : type.fields) {
    if (field.column <= model::kDuration) {
      row_[field.column] = in.Varint();
    } else if (field.kind == FieldKind::kString && !field.is_array) {
      row_[field.column] = ReadEventString(field, in, strings);
    } else {
      row_[field.column] = ReadCell(field, in, 0);
    }
  }
  while (!waiting_.empty()) {
    const Waiting constant = waiting_.back();
    waiting_.pop_back();
    Fill(constant);
  }
  const model::TimeRange span = clock_.Span(static_cast<int64_t>(row_[model::kStart]),
                                            static_cast<int64_t>(row_[model::kDuration]));
  row_[model::kStart] = span.from;
  row_[model::kDuration] = span.to - span.from;
  for (size_t column = 0; column < row_.size(); ++column)
    table.columns[column].push_back(row_[column]);
}

uint64_t ValueReader::ReadEventString(const InputField& field, Cursor& in,
                                      model::Strings& strings) {
  const auto add = [&](std::optional<std::string_view> text) -> uint32_t {
    if (text && strings.bytes().size() + text->size() > model::kMaxBatchText) {
      throw Malformed("an event has more text than Tailfin allows");
    }
    return text ? strings.Add(*text) : 0;
  };
  const InputType* pool = field.is_pooled ? field.type : nullptr;
  if (pool == nullptr && field.type->shape == Shape::kString &&
      static_cast<StringTag>(Cursor(in).Byte()) == StringTag::kPooled) {
    in.Byte();
    pool = field.type;
  }
  if (pool == nullptr) return add(ReadText(field, in, 0));
  const Pools::Entry* const entry = pools_.Find(*pool, in.Varint());
  uint32_t& index = string_of_entry_[entry];
  if (index == 0) index = add(PooledText(entry, 0));
  return index;
}

// For anything but a single string.
uint64_t ValueReader::ReadCell(const InputField& field, Cursor& in, int depth) {
  if (!field.is_array) return ReadElement(field, in, depth);
  model::Value array{field.array_declaration};
  for (size_t count = in.Count(); count > 0; --count) AppendCell(field, true, in, depth, array);
  return AddValue(std::move(array));
}

uint64_t ValueReader::ReadElement(const InputField& field, Cursor& in, int depth) {
  if (field.type->shape != Shape::kPrimitive) {
    return field.is_pooled ? Refer(field, in.Varint())
                           : AddValue(ReadStruct(*field.type, in, depth + 1));
  }
  if (!field.is_pooled) return ReadNumber(field, in);
  const Pools::Entry* const entry = pools_.Find(*field.type, in.Varint());
  if (entry == nullptr) return 0;
  Cursor pooled(entry->bytes);
  return ReadNumber(field, pooled);
}

uint64_t ValueReader::ReadNumber(const InputField& field, Cursor& in) const {
  const size_t size = FixedSizeOf(field.kind);
  uint64_t cell = size == 0 ? in.Varint() : in.BigEndian(size);
  switch (field.kind) {
    case FieldKind::kBool:
      return cell != 0 ? 1 : 0;
    case FieldKind::kChar:
      return static_cast<uint16_t>(cell);
    case FieldKind::kFloat:
      return std::bit_cast<uint64_t>(double{std::bit_cast<float>(static_cast<uint32_t>(cell))});
    case FieldKind::kByte:
      cell = Widen<int8_t>(cell, field.is_unsigned);
      break;
    case FieldKind::kShort:
      cell = Widen<int16_t>(cell, field.is_unsigned);
      break;
    case FieldKind::kInt:
      cell = Widen<int32_t>(cell, field.is_unsigned);
      break;
    default:
      break;
  }
  if (field.recorded_ids != nullptr && field.recorded_ids->contains(cell))
    return field.recorded_ids->at(cell);
  if (field.scale.unit == model::Unit::kNone) return cell;
  return clock_.Convert(static_cast<int64_t>(cell), field.scale);
}

std::optional<std::string_view> ValueReader::ReadText(const InputField& field, Cursor& in,
                                                      int depth) {
  if (!field.is_pooled) return ReadText(*field.type, in, depth);
  return PooledText(pools_.Find(*field.type, in.Varint()), depth);
}

std::optional<std::string_view> ValueReader::ReadText(const InputType& type, Cursor& in,
                                                      int depth) {
  if (type.shape == Shape::kWrapper) return ReadText(type.fields[0], in, depth);
  const auto tag = static_cast<StringTag>(in.Byte());
  if (tag == StringTag::kNull) return std::nullopt;
  if (tag == StringTag::kPooled) return PooledText(pools_.Find(type, in.Varint()), depth);
  return in.Text(tag, spare_);
}

std::optional<std::string_view> ValueReader::PooledText(const Pools::Entry* entry, int depth) {
  if (entry == nullptr) return std::nullopt;
  if (depth > kMaxNesting) throw Malformed("a pooled string refers to itself");
  Cursor in(entry->bytes);
  return ReadText(*entry->type, in, depth + 1);
}

void ValueReader::AppendCell(const InputField& field, bool is_element, Cursor& in, int depth,
                             model::Value& value) {
  Weigh(sizeof(uint64_t) + 2);
  if (field.is_array && !is_element) {
    value.cells.push_back(ReadCell(field, in, depth));
  } else if (field.kind != FieldKind::kString) {
    value.cells.push_back(ReadElement(field, in, depth));
  } else if (const auto text = ReadText(field, in, 0)) {
    Weigh(sizeof(std::string) + text->size());
    value.texts.emplace_back(*text);
    value.cells.push_back(value.texts.size());
  } else {
    value.cells.push_back(0);
  }
}

model::Value ValueReader::ReadStruct(const InputType& type, Cursor& in, int depth) {
  CheckNesting(type, depth);
  model::Value value{type.declaration};
  for (const InputField& field : type.fields) {
    field.is_padding ? Skip(field, in, depth) : AppendCell(field, false, in, depth, value);
  }
  return value;
}

Id ValueReader::AddValue(model::Value value) {
  Weigh(kConstantWeight);
  return constants_.values.Add(std::move(value));
}

Id ValueReader::Refer(const InputField& field, uint64_t key) {
  Pools::Entry* const entry = pools_.Find(*field.type, key);
  if (entry == nullptr) return kNone;
  if (entry->stamp != stamp_) {
    Weigh(kConstantWeight);
    entry->made = AddBlank(field.kind);
    entry->stamp = stamp_;
    waiting_.push_back({entry, field.kind, entry->made, key});
  }
  return entry->made;
}

Id ValueReader::AddBlank(FieldKind kind) {
  switch (kind) {
    case FieldKind::kThread:
      return constants_.threads.Add({});
    case FieldKind::kStack:
      return constants_.stacks.Add({});
    case FieldKind::kClass:
      return constants_.classes.Add({});
    case FieldKind::kMethod:
      return constants_.methods.Add({});
    case FieldKind::kClassLoader:
      return constants_.class_loaders.Add({});
    case FieldKind::kModule:
      return constants_.modules.Add({});
    case FieldKind::kPackage:
      return constants_.packages.Add({});
    default:
      return constants_.values.Add({});
  }
}

void ValueReader::Fill(const Waiting& constant) {
  const auto [entry, kind, id, key] = constant;
  Cursor in(entry->bytes);
  if (kind == FieldKind::kMethod) return FillMethod(constant);
  if (kind == FieldKind::kValue) {
    model::Value value = ReadStruct(*entry->type, in, 0);
    constants_.values[id] = std::move(value);
    return;
  }
  Parts parts = ReadParts(*entry->type, in);
  if (kind == FieldKind::kThread) {
    model::Thread& thread = constants_.threads[id];
    thread = {key,
              parts.Cell(Slot::kOsId),
              parts.Text(Slot::kOsName),
              parts.Cell(Slot::kJavaId),
              parts.Text(Slot::kJavaName),
              parts.Cell(Slot::kVirtual) != 0,
              parts.Id(Slot::kGroup)};
  } else if (kind == FieldKind::kStack) {
    constants_.stacks[id] = {std::move(parts.frames), parts.Cell(Slot::kTruncated) != 0};
  } else if (kind == FieldKind::kClass) {
    constants_.classes[id] = {key,
                              WithDots(UnescapeClassName(parts.Text(Slot::kName))),
                              parts.Id(Slot::kClassLoader),
                              parts.Id(Slot::kPackage),
                              parts.Id(Slot::kModifiers),
                              parts.Cell(Slot::kHidden) != 0};
  } else if (kind == FieldKind::kClassLoader) {
    constants_.class_loaders[id] = {key, parts.Text(Slot::kName), "", parts.Id(Slot::kType)};
  } else if (kind == FieldKind::kModule) {
    constants_.modules[id] = {key, parts.Text(Slot::kName), parts.Id(Slot::kClassLoader),
                              parts.Text(Slot::kVersion), parts.Text(Slot::kLocation)};
  } else {
    constants_.packages[id] = {key, WithDots(parts.Text(Slot::kName)), parts.Id(Slot::kModule),
                               parts.Cell(Slot::kExported) != 0};
  }
}

// A native function has its library in the place of a class.
void ValueReader::FillMethod(const Waiting& constant) {
  const InputType& type = *constant.entry->type;
  Parts parts = ReadParts(type, Cursor(constant.entry->bytes), true);
  model::Method method{constant.key,
                       parts.Text(Slot::kName),
                       kNone,
                       parts.Text(Slot::kDescriptor),
                       parts.Id(Slot::kModifiers),
                       parts.Cell(Slot::kHidden) != 0};
  const auto holder =
      std::find_if(type.fields.rbegin(), type.fields.rend(),
                   [](const InputField& field) { return field.slot == Slot::kType; });
  if (holder != type.fields.rend()) {
    const uint64_t key = parts.Cell(Slot::kType);
    if (method.descriptor != kNativeDescriptor && method.descriptor != kKernelDescriptor) {
      method.holder = Refer(*holder, key);
    } else if (const Pools::Entry* const library = pools_.Find(*holder->type, key)) {
      const std::string path = UnescapeClassName(
          ReadParts(*library->type, Cursor(library->bytes), true).Text(Slot::kName));
      Id& module = native_modules_[path];
      if (module == kNone && !path.empty()) module = constants_.native_modules.Add({.path = path});
      method.native_module = module;
    }
  }
  constants_.methods[constant.id] = std::move(method);
}

// With `keeps_keys`, a reference stays a key and makes no constant.
ValueReader::Parts ValueReader::ReadParts(const InputType& type, Cursor in, bool keeps_keys) {
  Weigh(in.left() / 4);
  Parts parts;
  for (const InputField& field : type.fields) {
    const auto slot = static_cast<size_t>(field.slot);
    if (field.slot == Slot::kOther || (field.slot == Slot::kFrames && keeps_keys)) {
      Skip(field, in, 0);
    } else if (field.slot == Slot::kFrames) {
      const size_t count = in.Count();
      Weigh(count * sizeof(Id));
      parts.frames.resize(count);
      for (Id& frame : parts.frames) frame = ReadFrame(field, in);
    } else if (field.kind == FieldKind::kString) {
      parts.texts[slot] = ReadText(field, in, 0).value_or("");
      Weigh(parts.texts[slot].size());
    } else {
      const bool is_key = keeps_keys && field.is_pooled && field.type->shape == Shape::kStruct;
      parts.cells[slot] = is_key ? in.Varint() : ReadElement(field, in, 0);
    }
  }
  return parts;
}

Id ValueReader::ReadFrame(const InputField& frames, Cursor& stack) {
  const Pools::Entry* const entry =
      frames.is_pooled ? pools_.Find(*frames.type, stack.Varint()) : nullptr;
  Cursor pooled(entry != nullptr ? entry->bytes : std::string_view());
  Weigh(pooled.left());
  Cursor& in = frames.is_pooled ? pooled : stack;
  model::Frame frame;
  for (const InputField& field : frames.type->fields) {
    if (frames.is_pooled && entry == nullptr) break;
    if (field.slot == Slot::kMethod) {
      frame.method = static_cast<Id>(ReadElement(field, in, 1));
    } else if (field.slot == Slot::kLine) {
      frame.line = static_cast<int32_t>(ReadElement(field, in, 1));
    } else if (field.slot == Slot::kBci) {
      frame.bci = static_cast<int32_t>(ReadElement(field, in, 1));
    } else if (field.slot == Slot::kFrameKind) {
      ReadFrameKind(field, in, frame);
    } else {
      Skip(field, in, 1);
    }
  }
  Id& id = frames_[frame];
  if (id == kNone) {
    Weigh(kConstantWeight);
    id = constants_.frames.Add(frame);
  }
  return id;
}

void ValueReader::ReadFrameKind(const InputField& field, Cursor& in, model::Frame& frame) {
  const std::optional<std::string_view> name = ReadText(field, in, 0);
  if (!name) return;
  if (const auto kind = FrameKindOfName(*name)) {
    frame.kind = *kind;
  } else if (field.type->shape == Shape::kWrapper) {
    Weigh(name->size() / 16);  // The time that looking it up takes.
    if (name->ends_with("compiled")) frame.kind = model::FrameKind::kCompiled;
    Id& value = foreign_kinds_[std::string(*name)];
    if (value == kNone) {
      Weigh(name->size());
      value = AddValue({field.type->declaration, {1}, {std::string(*name)}});
    }
    frame.foreign_kind = value;
  }
}

void ValueReader::Finish() {
  for (Id id = 1; id <= constants_.class_loaders.count(); ++id) {
    model::ClassLoader& loader = constants_.class_loaders[id];
    loader.type_name = constants_.classes[loader.type].name.substr(0, kLongestLoaderName);
  }
  constants_.ApplySymbols();
}

void ValueReader::Weigh(size_t bytes) {
  if ((weight_ += bytes) > kMaxConstantBytes) {
    throw Malformed("an event uses more constants than Tailfin allows");
  }
}

}  // namespace tailfin::jfr
