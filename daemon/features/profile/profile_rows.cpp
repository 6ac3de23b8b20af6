#include "daemon/features/profile/profile_rows.hpp"

#include "common/base/java_names.hpp"
#include "format/model/profile_events.hpp"

namespace tailfin::daemon {
namespace {

using model::FieldKind;
using wire::CellMeaning;
using wire::Counted;

model::Field Field(const char* name, FieldKind kind, const char* label) {
  return {.name = name, .kind = kind, .label = label};
}

model::EventType MakeType(const char* name, const char* label, bool has_place,
                          const std::vector<model::Field>& own) {
  model::EventType type{.name = name, .label = label};
  type.fields.push_back(Field("method", FieldKind::kMethod, "Method"));
  if (has_place) {
    type.fields.push_back(Field("line", FieldKind::kInt, "Line"));
    type.fields.push_back(Field("bci", FieldKind::kInt, "Bytecode Index"));
  }
  type.fields.insert(type.fields.end(), own.begin(), own.end());
  type.fields.push_back(Field("estimated", FieldKind::kBool, "Scaled from Samples"));
  type.fields.push_back(Field("every", FieldKind::kInt, "Executions for Each Sample"));
  type.fields.push_back(Field("partial", FieldKind::kBool, "Counted Only for a While"));
  return type;
}

uint64_t Signed(int64_t number) { return static_cast<uint64_t>(number); }

}  // namespace

const model::EventType& ProfileRows::TypeOf(Type type) {
  static const model::Field count = Field("count", FieldKind::kLong, "Count");
  static const model::Field target = Field("target", FieldKind::kMethod, "Target");
  static const std::array<model::EventType, kTypes> types{
      MakeType(model::kMethodCountsName, "Method Counts", false,
               {Field("invocations", FieldKind::kLong, "Invocations"),
                Field("loops", FieldKind::kLong, "Loop Back Edges")}),
      MakeType(model::kBranchProfileName, "Branch Profile", true,
               {Field("taken", FieldKind::kLong, "Taken"),
                Field("notTaken", FieldKind::kLong, "Not Taken")}),
      MakeType(model::kLoopProfileName, "Loop Profile", true, {count}),
      MakeType(model::kSwitchProfileName, "Switch Profile", true,
               {Field("value", FieldKind::kInt, "Case Value"),
                Field("isDefault", FieldKind::kBool, "Default Case"), count}),
      MakeType(model::kDirectCallsName, "Direct Calls", true, {target, count}),
      MakeType(
          model::kTypeProfileName, "Type Profile", true,
          {Field("kind", FieldKind::kString, "Kind"), Field("class", FieldKind::kClass, "Class"),
           target, count, Field("other", FieldKind::kBool, "Of Rarer Classes")})};
  return types[type];
}

void ProfileRows::AddMethod(wire::NameOffset method, uint64_t invocations, uint64_t loops) {
  AddRow(kMethod, method, nullptr, {invocations, loops});
}

void ProfileRows::AddBranch(const CellMeaning& meaning, uint64_t taken, uint64_t not_taken) {
  AddRow(kBranch, meaning.method, &meaning.place, {taken, not_taken});
}

void ProfileRows::AddLoop(const CellMeaning& meaning, uint64_t count) {
  AddRow(kLoop, meaning.method, &meaning.loop, {count});
}

void ProfileRows::AddCase(const CellMeaning& meaning, uint64_t count) {
  const bool is_default = meaning.counted == Counted::kDefault;
  AddRow(kSwitch, meaning.method, &meaning.place,
         {Signed(is_default ? 0 : meaning.key), is_default, count});
}

void ProfileRows::AddDirectCall(const CellMeaning& meaning, uint64_t count) {
  AddRow(kDirectCall, meaning.method, &meaning.place, {MethodId(meaning.target), count});
}

// For the rest and for null, the target is the method that the instruction names, or none.
void ProfileRows::AddType(const CellMeaning& meaning, uint64_t count) {
  const size_t test = static_cast<size_t>(meaning.test) % wire::kTypeTestNames.size();
  size_t klass = meaning.klass;
  AddRow(kType, meaning.method, &meaning.place,
         {chunk_.AddString(wire::kTypeTestNames[test]), ClassId(TakeText(klass)),
          MethodId(meaning.target), count, meaning.counted == Counted::kSite});
}

void ProfileRows::AddRow(Type type, wire::NameOffset method, const wire::CodePlace* place,
                         std::initializer_list<uint64_t> own) {
  if (types_[type] == model::kNone) types_[type] = chunk_.AddType(TypeOf(type));
  auto column = chunk_.Table(types_[type]).columns.begin();
  const auto put = [&](std::initializer_list<uint64_t> cells) {
    for (const uint64_t cell : cells) (column++)->push_back(cell);
  };
  put({Signed(reading_.time), 0, model::kNone, model::kNone, MethodId(method)});
  if (place != nullptr) put({Signed(place->line != 0 ? place->line : -1), place->bci});
  put(own);
  put({reading_.every > 1, Signed(reading_.every), reading_.is_partial});
}

std::string ProfileRows::TakeText(size_t& offset) const {
  // Honest names do not overlap, so together they fit in their area.
  if (offset == 0 || std::max(offset, text_size_) >= area_.names.size()) return "";
  const char* const start = &area_.names[offset];
  const size_t most = std::min<size_t>(area_.names.size() - offset, wire::kMaxStringSize);
  const size_t size = strnlen(start, most);
  offset += size + 1;
  return {start, size};
}

void ProfileRows::CountText(size_t size) {
  text_size_ += size;
  chunk_.CountConstantText(size);
}

// JVMTI puts a dot before the suffix of a hidden class, and in no other name.
model::Id ProfileRows::ClassId(const std::string& internal_name) {
  if (internal_name.empty()) return model::kNone;
  model::Id& id = classes_[internal_name];
  if (id != model::kNone) return id;
  const bool is_hidden = internal_name.find('.') != std::string::npos;
  CountText(internal_name.size());
  return id = chunk_.constants().classes.Add(
             {.name = ClassName(internal_name, is_hidden), .hidden = is_hidden});
}

model::Id ProfileRows::MethodId(wire::NameOffset name) {
  if (name == 0) return model::kNone;
  model::Id& id = methods_[name];
  if (id != model::kNone) return id;
  size_t offset = name;
  model::Method method{.holder = ClassId(TakeText(offset))};
  method.name = FromModifiedUtf8(TakeText(offset));
  method.descriptor = FromModifiedUtf8(TakeText(offset));
  CountText(method.name.size() + method.descriptor.size());
  return id = chunk_.constants().methods.Add(std::move(method));
}

}  // namespace tailfin::daemon
