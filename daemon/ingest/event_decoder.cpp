#include "daemon/ingest/event_decoder.hpp"

#include "common/base/wide_loops.hpp"
#include "daemon/ingest/request_context.hpp"

namespace tailfin::daemon {
namespace {

using WireKind = wire::FieldKind;

uint64_t WordAt(const char* at) {
  uint64_t word = 0;
  memcpy(&word, at, sizeof word);
  return word;
}

// Both come as ticks, the durations as those of their ends. A type may have no durations.
TAILFIN_WIDE_LOOPS void ToTimes(const TickConverter clock, size_t rows, uint64_t* __restrict starts,
                                uint64_t* __restrict durations) {
  for (size_t row = 0; row < rows; ++row) starts[row] = clock.ToTime(starts[row]);
  if (durations == nullptr) return;
  for (size_t row = 0; row < rows; ++row) {
    durations[row] = std::max<model::Nanos>(clock.ToTime(durations[row]) - starts[row], 0);
  }
}

std::optional<model::Field> MakeField(std::string name, uint64_t shape) {
  using enum model::FieldKind;
  // In the order of wire::FieldKind.
  static constexpr model::FieldKind kKinds[] = {kBool,   kInt,    kLong,   kInt,   kLong,   kFloat,
                                                kDouble, kString, kThread, kClass, kMethod, kByte,
                                                kShort,  kChar,   kByte,   kShort};
  static_assert(static_cast<int>(wire::Unit::kFraction) ==
                static_cast<int>(model::Unit::kFraction));
  const auto kind = static_cast<WireKind>(shape);
  const auto unit = static_cast<model::Unit>(shape >> 8);
  if (kind > WireKind::kUnsignedShort || unit > model::Unit::kFraction || name.empty() ||
      name.size() > wire::kMaxNameSize) {
    return std::nullopt;
  }
  return model::Field{std::move(name), kKinds[static_cast<size_t>(kind)], unit,
                      kind == WireKind::kUnsignedInt || kind == WireKind::kUnsignedLong ||
                          kind >= WireKind::kUnsignedByte};
}

}  // namespace

// It sorts the records by type, and then fills a column at a time in loops without decisions.
void EventDecoder::Decode(std::string_view& records, const BlockView& block,
                          const TickConverter& clock, const char* upcoming) {
  const char* const first = records.data();
  if (upcoming == nullptr) upcoming = first;
  constexpr size_t kEnoughText = model::kMaxBatchText / 4;
  do {
    std::string_view rest = records;
    std::string_view record;
    size_t text_size = 0;
    while (text_size < kEnoughText) {
      rest = QueueUsual(rest, upcoming + (rest.data() - first));
      const uint32_t what = TakeRecord(rest, record);
      if (what == 0) {
        malformed_ += !std::exchange(rest, {}).empty();
        break;
      }
      Plan* plan = what < plans_.size() ? plans_[what].get() : nullptr;
      if (plan == nullptr && what < wire::kFirstTypeId) {
        definitions_.Add(record, block.epoch);
      } else if (plan != nullptr && IsSound(*plan, record, text_size)) {
        Queue(*plan, record);
      } else if (plan != nullptr || !AddOther(what, record, block, clock, text_size)) {
        ++malformed_;
      }
    }
    for (Plan* plan : waiting_) AddRows(*plan, block.thread, clock);
    waiting_.clear();
    records = rest;
  } while (!records.empty() && chunk_.pending_text() < kEnoughText);
}

// Takes the events that need no more than this loop: a known type has others waiting, and its one
// string, if any, is inline. Their text is no more than the records, and goes uncounted.
[[gnu::noinline]] std::string_view EventDecoder::QueueUsual(std::string_view records,
                                                            const char* upcoming) {
  const std::span<const std::unique_ptr<Plan>> plans = plans_;
  const char* const first = records.data();
  size_t taken = 0;
  // Even at the end there is a header to read, in the slack. It cannot fit.
  for (wire::RecordHeader header;; taken += header.size) {
    const char* const record = first + taken;
    memcpy(&header, record, sizeof header);
    if (header.what >= plans.size() || taken + header.size > records.size()) [[unlikely]]
      break;
    Plan* const plan = plans[header.what].get();
    if (plan == nullptr || header.size < plan->usual_size || plan->next == plan->full) [[unlikely]]
      break;
    const uint64_t length = WordAt(record + plan->string_offset) & plan->string_mask;
    if (length > header.size - plan->usual_size || length > wire::kMaxStringSize) [[unlikely]]
      break;
    *plan->next++ = record;
    __builtin_prefetch(upcoming + taken, 0, 2);
  }
  return records.substr(taken);
}

// Adds the most that the record's strings can come to.
inline bool EventDecoder::IsSound(const Plan& plan, std::string_view record, size_t& text_size) {
  if (record.size() < plan.fixed_size) return false;
  size_t room = record.size() - plan.fixed_size;
  text_size += room;
  for (const uint32_t offset : plan.string_offsets) {
    const uint64_t word = WordAt(record.data() + offset);
    if (word >= wire::kNullString) {
      text_size += wire::kMaxStringSize;
    } else if (word <= std::min(room, wire::kMaxStringSize)) {
      room -= word;
    } else {
      return false;
    }
  }
  return true;
}

inline void EventDecoder::Queue(Plan& plan, std::string_view record) {
  if (plan.next == plan.full) {
    const size_t count = plan.next - plan.records.data();
    if (count == 0) waiting_.push_back(&plan);
    if (count == plan.records.size()) plan.records.resize(2 * count + 16);
    plan.next = plan.records.data() + count;
    plan.full = plan.records.data() + plan.records.size();
  }
  *plan.next++ = record.data();
}

// A feature's record, an event with words behind its fields, or the first event of its type.
bool EventDecoder::AddOther(uint32_t what, std::string_view record, const BlockView& block,
                            const TickConverter& clock, size_t& text_size) {
  text_size += record.size();
  if (RecordReader* reader = FindReader(what)) return reader->Read(record, block.thread, clock);
  const auto take_last = [&](uint32_t bit, auto& value) {
    if ((what & bit) == 0) return true;
    if (record.size() < sizeof value) return false;
    record.remove_suffix(sizeof value);
    memcpy(&value, record.data() + record.size(), sizeof value);
    return true;
  };
  wire::RequestContext context{};
  wire::TraceId thread = 0;
  if (!take_last(wire::kWithContext, context) || !take_last(wire::kWithThread, thread))
    return false;
  Plan* const plan = MakePlan(what & ~(wire::kWithContext | wire::kWithThread), !context.empty());
  if (plan == nullptr || !IsSound(*plan, record, text_size)) return false;
  if (thread != 0) AddRows(*plan, block.thread, clock);
  Queue(*plan, record);
  if (!context.empty()) plan->contexts.push_back(context);
  if (thread != 0) AddRows(*plan, thread, clock);
  return true;
}

EventDecoder::Plan* EventDecoder::MakePlan(uint32_t type_id, bool has_context) {
  auto& plans = has_context ? plans_with_context_ : plans_;
  if (type_id < plans.size() && plans[type_id]) return plans[type_id].get();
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
    plan->kinds.push_back(static_cast<WireKind>(definition->number(index)));
  }
  plan->coarse_times = ApplyNotes(*definition, plan->type);
  const size_t words = 1 + plan->type.has_duration + plan->type.has_stack + plan->kinds.size();
  plan->fixed_size = sizeof(wire::RecordHeader) + words * sizeof(uint64_t);
  for (size_t index = 0; index < plan->kinds.size(); ++index) {
    if (plan->kinds[index] != WireKind::kString) continue;
    plan->string_offsets.push_back(plan->fixed_size -
                                   (plan->kinds.size() - index) * sizeof(uint64_t));
  }
  plan->usual_size = plan->string_offsets.size() > 1 ? SIZE_MAX : plan->fixed_size;
  if (!plan->string_offsets.empty()) {
    plan->string_offset = plan->string_offsets.front();
    plan->string_mask = UINT64_MAX;
  }
  if (has_context) AddContextFields(plan->type);
  if (plans.size() <= type_id) plans.resize(type_id + 1);
  return (plans[type_id] = std::move(plan)).get();
}

// `text_of_row` is told how many inline bytes the string has, and gives their address.
template <class TextOfRow>
[[gnu::noinline]] void EventDecoder::FillStrings(std::span<const char* const> records,
                                                 size_t offset, uint64_t* cells,
                                                 const TextOfRow& text_of_row) {
  // The length takes the place of the last byte.
  struct Masks {
    uint64_t first[kSlack], second[kSlack];
  };
  static constexpr Masks kMasks = [] {
    Masks masks{};
    for (size_t length = 0; length < kSlack; ++length) {
      const uint64_t partial = (uint64_t{1} << length % 8 * 8) - 1;
      masks.first[length] = length < 8 ? partial : UINT64_MAX;
      masks.second[length] = length < 8 ? 0 : partial;
    }
    return masks;
  }();
  if (!short_strings_) short_strings_ = std::make_unique<std::array<ShortString, 1024>>();
  has_short_strings_ = true;
  ShortString* const short_strings = short_strings_->data();
  const TextOfRow text_of = text_of_row;  // No store to a cell can change a copy.
  for (size_t row = 0; row < records.size(); ++row) {
    const char* const record = records[row];
    const uint64_t word = WordAt(record + offset);
    if (word >= kSlack) [[unlikely]] {
      cells[row] = OtherStringCell(word, text_of(record, row, word < wire::kNullString ? word : 0));
      continue;
    }
    const char* const text = text_of(record, row, word);
    const uint64_t first = WordAt(text) & kMasks.first[word];
    const uint64_t second = (WordAt(text + 8) & kMasks.second[word]) | word << 56;
    constexpr uint64_t kMixer = 0x9e3779b97f4a7c15;
    ShortString& known = short_strings[(first + second * kMixer) * kMixer >> 54];
    if (known.words[0] != first || known.words[1] != second) [[unlikely]] {
      known = {{first, second}, chunk_.AddString({text, word})};
    }
    cells[row] = known.index;
  }
}

uint64_t EventDecoder::OtherStringCell(uint64_t word, const char* text) {
  if (word < wire::kNullString) return chunk_.AddString({text, word});
  if (word < wire::kStringIdBit) return 0;
  uint32_t& index = strings_in_batch_[word];
  if (index == 0) index = chunk_.AddString(resolver_.ResolveString(word));
  return index;
}

void EventDecoder::AddRows(Plan& plan, wire::TraceId thread, const TickConverter& clock) {
  const char* const* const records = plan.records.data();
  const size_t rows = plan.next - records;
  if (rows == 0) return;
  if (plan.id == model::kNone) plan.id = chunk_.AddType(plan.type);
  model::Column* column = chunk_.Table(plan.id).columns.data();
  const auto add_zeros = [&] {
    column->resize(column->size() + rows);
    return &*(column++->end() - static_cast<ptrdiff_t>(rows));
  };
  size_t offset = sizeof(wire::RecordHeader);
  const auto add_next_word = [&](auto cell_for) {
    uint64_t* const cells = add_zeros();
    const size_t at = std::exchange(offset, offset + sizeof(uint64_t));
    const auto fill = [=](size_t row) { cells[row] = cell_for(WordAt(records[row] + at)); };
    size_t row = 0;
    for (; row + 4 <= rows; row += 4) fill(row), fill(row + 1), fill(row + 2), fill(row + 3);
    for (; row < rows; ++row) fill(row);
    return cells;
  };
  const auto add_reference = [&](wire::Artifact kind) {
    return add_next_word([&](uint64_t id) { return resolver_.Resolve(kind, id); });
  };

  const auto as_it_is = [](uint64_t word) { return word; };
  uint64_t* const starts = add_next_word(as_it_is);
  uint64_t* const durations = plan.type.has_duration ? add_next_word(as_it_is) : add_zeros();
  ToTimes(clock, rows, starts, plan.type.has_duration ? durations : nullptr);
  column->resize(column->size() + rows, resolver_.Resolve(wire::Artifact::kThread, thread));
  ++column;
  plan.type.has_stack ? add_reference(wire::Artifact::kStack) : add_zeros();
  if (plan.string_offsets.size() > 1) {
    texts_.resize(rows);
    std::transform(records, records + rows, texts_.begin(),
                   [size = plan.fixed_size](const char* record) { return record + size; });
  }
  model::Column* const fields = column;
  // C callers pass whole words, whatever the width of the field.
  for (const WireKind kind : plan.kinds) {
    switch (kind) {
      case WireKind::kBool:
        add_next_word([](uint64_t word) { return word != 0; });
        break;
      case WireKind::kInt:
        add_next_word([](uint64_t word) { return int64_t{static_cast<int32_t>(word)}; });
        break;
      case WireKind::kUnsignedInt:
        add_next_word([](uint64_t word) { return static_cast<uint32_t>(word); });
        break;
      case WireKind::kByte:
        add_next_word([](uint64_t word) { return static_cast<int64_t>(word << 56) >> 56; });
        break;
      case WireKind::kUnsignedByte:
        add_next_word([](uint64_t word) { return static_cast<uint8_t>(word); });
        break;
      case WireKind::kShort:
        add_next_word([](uint64_t word) { return int64_t{static_cast<int16_t>(word)}; });
        break;
      case WireKind::kChar:
      case WireKind::kUnsignedShort:
        add_next_word([](uint64_t word) { return static_cast<uint16_t>(word); });
        break;
      case WireKind::kString:
        if (plan.string_offsets.size() == 1) {
          FillStrings({records, rows}, offset, add_zeros(),
                      [size = plan.fixed_size](const char* record, size_t, size_t) {
                        return record + size;
                      });
        } else {
          FillStrings({records, rows}, offset, add_zeros(),
                      [texts = texts_.data()](const char*, size_t row, size_t size) {
                        return std::exchange(texts[row], texts[row] + size);
                      });
        }
        offset += sizeof(uint64_t);
        break;
      case WireKind::kThread:
        add_reference(wire::Artifact::kThread);
        break;
      case WireKind::kClass:
        add_reference(wire::Artifact::kClass);
        break;
      case WireKind::kMethod:
        add_reference(wire::Artifact::kMethod);
        break;
      default:
        add_next_word(as_it_is);
    }
  }
  for (const CoarseTime& time : plan.coarse_times) {
    time.ToNanos(std::span(fields[time.field]).last(rows));
  }
  for (const wire::RequestContext& context : plan.contexts)
    AddContextCells(context, chunk_, column);
  plan.next = plan.full = plan.records.data();
  plan.contexts.clear();
}

void EventDecoder::EndBatch(model::Nanos now) {
  if (!strings_in_batch_.empty()) strings_in_batch_.clear();
  if (std::exchange(has_short_strings_, false)) short_strings_->fill({});
  if (malformed_ != 0) {
    chunk_.AddLoss({{now, now}, "the process overwrote its buffer", std::exchange(malformed_, 0)});
  }
}

}  // namespace tailfin::daemon
