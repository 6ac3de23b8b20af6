#include "daemon/ingest/event_decoder.hpp"

namespace tailfin::daemon {
namespace {

using wire::FieldKind;

uint64_t TakeWord(const char*& at) {
  uint64_t word = 0;
  memcpy(&word, at, sizeof word);
  at += sizeof word;
  return word;
}

std::optional<model::Field> MakeField(std::string name, uint64_t shape) {
  using enum model::FieldKind;
  // In the order of wire::FieldKind.
  static constexpr model::FieldKind kKinds[] = {kBool,   kInt,    kLong,   kInt,   kLong,  kFloat,
                                                kDouble, kString, kThread, kClass, kMethod};
  static_assert(static_cast<int>(wire::Unit::kFraction) ==
                static_cast<int>(model::Unit::kFraction));
  const auto kind = static_cast<FieldKind>(shape);
  const auto unit = static_cast<model::Unit>(shape >> 8);
  if (kind > FieldKind::kMethod || unit > model::Unit::kFraction || name.empty() ||
      name.size() > wire::kMaxNameSize) {
    return std::nullopt;
  }
  return model::Field{std::move(name), kKinds[static_cast<size_t>(kind)], unit,
                      kind == FieldKind::kUnsignedInt || kind == FieldKind::kUnsignedLong};
}

// C callers pass whole words, whatever the width of the field.
uint64_t Narrow(FieldKind kind, uint64_t word) {
  if (kind == FieldKind::kBool) return word != 0;
  if (kind == FieldKind::kInt) return static_cast<int32_t>(word);
  return kind == FieldKind::kUnsignedInt ? static_cast<uint32_t>(word) : word;
}

}  // namespace

void EventDecoder::Decode(std::string_view& records, const BlockView& block,
                          const TickConverter& clock) {
  block_thread_ = block.thread;
  block_thread_id_ = model::kNone;
  std::string_view record;
  while (const auto header = TakeRecord(records, record)) {
    if (header->what < wire::kFirstTypeId) [[unlikely]] {
      definitions_.Add(record, block.epoch);
      continue;
    }
    Plan* plan = header->what < plans_.size() ? plans_[header->what].get() : nullptr;
    if (plan == nullptr) plan = MakePlan(header->what);
    if (plan == nullptr || !AddEvent(*plan, record, clock)) ++malformed_;
    if (chunk_.pending_text() > model::kMaxBatchText / 4) return;
  }
  if (!std::exchange(records, {}).empty()) ++malformed_;
}

EventDecoder::Plan* EventDecoder::MakePlan(uint32_t type_id) {
  if (type_id >= wire::kFirstTypeId + wire::kMaxTypes) return nullptr;
  const std::optional<Definition> definition =
      definitions_.Find(wire::Artifact::kEventType, type_id);
  if (!definition || definition->numbers.size() > 1 + wire::kMaxFields) return nullptr;
  const uint64_t flags = definition->number(0);
  auto plan = std::make_unique<Plan>();
  plan->type = {definition->text(0).substr(0, wire::kMaxNameSize),
                definition->text(1).substr(0, wire::kMaxNameSize),
                (flags & wire::kHasDuration) != 0, (flags & wire::kHasStack) != 0,
                (flags & wire::kIsSample) != 0 ? "sampledThread" : "eventThread"};
  if (plan->type.name.empty()) return nullptr;
  for (size_t index = 1; index < definition->numbers.size(); ++index) {
    std::optional<model::Field> field =
        MakeField(definition->text(1 + index), definition->number(index));
    if (!field) return nullptr;
    plan->type.fields.push_back(std::move(*field));
    plan->kinds.push_back(static_cast<FieldKind>(definition->number(index)));
    plan->has_references |= plan->kinds.back() >= FieldKind::kString;
  }
  const size_t words = 1 + plan->type.has_duration + plan->type.has_stack + plan->kinds.size();
  plan->fixed_size = sizeof(wire::RecordHeader) + words * sizeof(uint64_t);
  if (plans_.size() <= type_id) plans_.resize(type_id + 1);
  return (plans_[type_id] = std::move(plan)).get();
}

// Nothing is resolved until the whole record is known to be sound.
[[gnu::always_inline]] inline bool EventDecoder::AddEvent(Plan& plan, std::string_view record,
                                                          const TickConverter& clock) {
  if (record.size() < plan.fixed_size) return false;
  const char* text = record.data() + plan.fixed_size;
  if (plan.has_references) {
    size_t room = record.size() - plan.fixed_size;
    const char* at = text - plan.kinds.size() * sizeof(uint64_t);
    for (const FieldKind kind : plan.kinds) {
      const uint64_t word = TakeWord(at);
      if (kind != FieldKind::kString || word >= wire::kNullString) continue;
      if (word > std::min(room, wire::kMaxStringSize)) return false;
      room -= word;
    }
  }
  if (plan.id == model::kNone) plan.id = chunk_.AddType(plan.type);
  if (block_thread_id_ == model::kNone) {
    block_thread_id_ = resolver_.Resolve(wire::Artifact::kThread, block_thread_);
  }

  const char* at = record.data() + sizeof(wire::RecordHeader);
  const model::Nanos start = clock.ToTime(TakeWord(at));
  const model::Nanos end = plan.type.has_duration ? clock.ToTime(TakeWord(at)) : start;
  model::Column* column = chunk_.Table(plan.id).columns.data();
  column++->push_back(start);
  column++->push_back(std::max(start, end) - start);
  column++->push_back(block_thread_id_);
  column++->push_back(plan.type.has_stack ? resolver_.Resolve(wire::Artifact::kStack, TakeWord(at))
                                          : 0);
  for (const FieldKind kind : plan.kinds) {
    const uint64_t word = TakeWord(at);
    column++->push_back(kind < FieldKind::kString ? Narrow(kind, word)
                                                  : ResolveField(kind, word, text));
  }
  return true;
}

uint64_t EventDecoder::ResolveField(FieldKind kind, uint64_t word, const char*& text) {
  if (kind == FieldKind::kThread) return resolver_.Resolve(wire::Artifact::kThread, word);
  if (kind == FieldKind::kClass) return resolver_.Resolve(wire::Artifact::kClass, word);
  if (kind == FieldKind::kMethod) return resolver_.Resolve(wire::Artifact::kMethod, word);
  if (word < wire::kNullString) return chunk_.AddString({std::exchange(text, text + word), word});
  if (word < wire::kStringIdBit) return 0;
  uint32_t& index = strings_in_batch_[word];
  if (index == 0) index = chunk_.AddString(resolver_.ResolveString(word));
  return index;
}

void EventDecoder::EndBatch(model::Nanos now) {
  strings_in_batch_.clear();
  if (malformed_ != 0) {
    chunk_.AddLoss({{now, now}, "the process overwrote its buffer", std::exchange(malformed_, 0)});
  }
  if (resolver_.TakeMissingCount() != 0) chunk_.AddLoss({{now, now}, "names were lost"});
}

}  // namespace tailfin::daemon
