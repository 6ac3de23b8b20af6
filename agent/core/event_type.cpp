#include "agent/core/event_type.hpp"

#include <memory>

#include "agent/core/quick_emit.hpp"
#include "agent/core/triggers.hpp"
#include "common/settings/pattern.hpp"

namespace tailfin::agent {
namespace {

// RegisterType pushes a type and then reads the pattern; SelectEvents stores the pattern and then
// walks the list. Both are sequentially consistent, so one of them sees the other.
constinit std::atomic<EventType*> newest_type{nullptr};
constinit std::atomic<const std::string*> selected_pattern{nullptr};

bool IsName(std::string_view name) { return !name.empty() && name.size() <= wire::kMaxNameSize; }

void Select(EventType& type) {
  type.triggers = TriggersOfEvent(type.texts[0]);
  if (!type.is_application) return;
  for (const std::string* applied = nullptr; applied != selected_pattern;) {
    applied = selected_pattern;
    type.enabled = IsSelected(*applied, type.texts[0], type.is_off_by_default);
  }
}

std::unique_ptr<EventType> Build(const TypeSpec& spec, std::span<const FieldSpec> fields) {
  if (!IsName(spec.name) || fields.size() > wire::kMaxFields) return nullptr;
  auto type = std::make_unique<EventType>();
  type->is_application = spec.is_application;
  type->is_off_by_default = spec.is_off_by_default;
  type->enabled = !spec.is_off_by_default;
  type->follows_thread =
      spec.is_application || (spec.flags & (wire::kHasStack | wire::kIsSample)) != 0;
  type->flags = spec.flags;
  type->field_count = fields.size();
  const size_t words = 1 + ((spec.flags & wire::kHasDuration) != 0) +
                       ((spec.flags & wire::kHasStack) != 0) + fields.size();
  type->fixed_size = sizeof(wire::RecordHeader) + words * sizeof(uint64_t);
  type->numbers = {spec.flags};
  type->texts = {spec.name, spec.label};
  for (size_t index = 0; index < fields.size(); ++index) {
    const FieldSpec& field = fields[index];
    if (!IsName(field.name) || std::count(type->texts.begin() + 2, type->texts.end(), field.name)) {
      return nullptr;
    }
    if (field.kind == wire::FieldKind::kString) type->string_fields |= uint64_t{1} << index;
    type->numbers.push_back(wire::FieldShape(field.kind, field.unit));
    type->texts.push_back(field.name);
  }
  type->texts.insert(type->texts.end(), spec.notes.begin(), spec.notes.end());
  if (spec.is_application) type->emit = ChooseEmitFunction(*type);
  // The caller's strings may be unloaded with its library.
  for (const std::string_view text : type->texts) type->text_bytes += text;
  const char* copy = type->text_bytes.data();
  for (std::string_view& text : type->texts) {
    text = {copy, text.size()};
    copy += text.size();
  }
  return type;
}

}  // namespace

EventType* RegisterType(const TypeSpec& spec, std::span<const FieldSpec> fields) {
  std::unique_ptr<EventType> type = Build(spec, fields);
  if (!type) return nullptr;
  type->next = newest_type;
  do {
    for (EventType* known = type->next; known != nullptr; known = known->next) {
      if (known->texts == type->texts && known->numbers == type->numbers &&
          known->is_off_by_default == type->is_off_by_default) {
        return known;
      }
    }
    type->id = type->next != nullptr ? type->next->id + 1 : wire::kFirstTypeId;
    if (type->id >= wire::kFirstTypeId + wire::kMaxTypes) return nullptr;
    Select(*type);
  } while (!newest_type.compare_exchange_strong(type->next, type.get()));
  Select(*type);
  return type.release();
}

bool IsSelected(std::string_view pattern, std::string_view name, bool is_off_by_default) {
  if (!settings::MatchesPattern(pattern, name)) return false;
  bool is_named = !is_off_by_default;
  settings::MatchesPatternBy(pattern, [&](std::string_view glob) {
    is_named = is_named || glob == name;
    return false;
  });
  return is_named;
}

void SelectEvents(std::string_view pattern) {
  // Each distinct pattern stays, since a thread in RegisterType may still be reading it.
  static auto& patterns = *new std::vector<std::unique_ptr<const std::string>>;
  auto found = std::find_if(patterns.begin(), patterns.end(),
                            [&](const auto& known) { return *known == pattern; });
  if (found == patterns.end())
    found = patterns.insert(found, std::make_unique<std::string>(pattern));
  selected_pattern = found->get();
  for (EventType* type = newest_type; type != nullptr; type = type->next) Select(*type);
}

}  // namespace tailfin::agent
