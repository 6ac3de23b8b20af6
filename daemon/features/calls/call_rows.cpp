#include "daemon/features/calls/call_rows.hpp"

#include "daemon/ingest/request_context.hpp"
#include "format/model/calls.hpp"

namespace tailfin::daemon {
namespace {

using model::FieldKind;

constexpr const char* kStringArray = "[strings]";

// Nothing for a null value, and at the end.
std::optional<std::string_view> TakeValue(std::string_view& values) {
  uint16_t size = wire::kNullValue;
  if (values.size() >= sizeof size) memcpy(&size, values.data(), sizeof size);
  values.remove_prefix(std::min(sizeof size, values.size()));
  if (size == wire::kNullValue) return std::nullopt;
  const std::string_view text = values.substr(0, size);
  values.remove_prefix(text.size());
  return text;
}

model::EventType CallType(bool has_values, bool has_context) {
  model::EventType type{std::string(model::kMethodTraceName),
                        "Method Trace",
                        true,
                        true,
                        "eventThread",
                        {{"method", FieldKind::kMethod},
                         {model::kUnfinishedField, FieldKind::kBool},
                         {"thrown", FieldKind::kString}}};
  if (has_values) {
    type.fields.push_back({"receiver", FieldKind::kString});
    type.fields.push_back(
        {.name = "arguments", .kind = FieldKind::kValue, .type_name = kStringArray});
    type.fields.push_back({"returned", FieldKind::kString});
  }
  if (has_context) AddContextFields(type);
  return type;
}

}  // namespace

model::Column* CallRows::Columns(bool has_values, bool has_context) {
  model::Id& type = types_[2 * size_t{has_values} + size_t{has_context}];
  if (type == model::kNone) type = chunk_.AddType(CallType(has_values, has_context));
  return chunk_.Table(type).columns.data();
}

model::Id CallRows::Method(uint32_t number) {
  number = std::min<uint32_t>(number, wire::kMaxTracedMethods + 1);
  if (number >= methods_.size()) methods_.resize(number + 1);
  model::Id& id = methods_[number];
  if (id == model::kNone) id = resolver_.Resolve(wire::Artifact::kMethod, wire::TracedId(number));
  return id;
}

uint32_t CallRows::TakeString(std::string_view& values) {
  const auto text = TakeValue(values);
  return text ? chunk_.AddString(*text) : 0;
}

model::Id CallRows::Arguments(std::string_view values) {
  model::Constants& constants = chunk_.constants();
  if (string_array_ == model::kNone) {
    string_array_ = constants.declarations.Add(
        {.name = kStringArray, .is_array = true, .fields = {{"value", FieldKind::kString}}});
  }
  model::Id& id = arguments_[std::string(values)];
  if (id != model::kNone) return id;
  chunk_.CountConstantText(values.size());
  model::Value array{string_array_};
  while (!values.empty() && array.cells.size() < wire::kMaxArguments) {
    const auto text = TakeValue(values);
    if (text) array.texts.emplace_back(*text);
    array.cells.push_back(text ? array.texts.size() : 0);
  }
  return id = constants.values.Add(std::move(array));
}

void CallRows::AddPlain(model::Nanos start, model::Nanos end, wire::TraceId thread,
                        uint32_t method) {
  if (thread != last_thread_.first)
    last_thread_ = {thread, resolver_.Resolve(wire::Artifact::kThread, thread)};
  model::Column* column = Columns(false, false);
  column++->push_back(start);
  column++->push_back(std::max(start, end) - start);
  column++->push_back(last_thread_.second);
  column++->push_back(model::kNone);
  column++->push_back(Method(method));
  column++->push_back(0);
  column->push_back(0);
}

void CallRows::Add(const Call& call) {
  std::string_view values = call.values;
  const uint32_t thrown = TakeString(values);
  const uint32_t returned = TakeString(values);
  const bool has_values = !values.empty();
  const bool has_context = !call.details.context.empty();
  model::Column* column = Columns(has_values, has_context);
  column++->push_back(call.start);
  column++->push_back(std::max(call.start, call.end) - call.start);
  column++->push_back(resolver_.Resolve(wire::Artifact::kThread, call.details.thread));
  column++->push_back(resolver_.Resolve(wire::Artifact::kStack, call.details.stack));
  column++->push_back(Method(call.method));
  column++->push_back(call.is_unfinished);
  column++->push_back(thrown);
  if (has_values) {
    column++->push_back(TakeString(values));
    column++->push_back(Arguments(values));
    column++->push_back(returned);
  }
  if (has_context) AddContextCells(call.details.context, chunk_, column);
}

}  // namespace tailfin::daemon
