#include "tests/unit/writer/writes.hpp"

#include "agent/core/calls.hpp"

namespace tailfin::testing {
namespace {

using agent::EventType;
using agent::Number;
using agent::Writer;
using wire::FieldKind;

agent::TracedMethod& Method() {
  static agent::TracedMethod* const method = [] {
    auto* const made = new agent::TracedMethod;
    made->roles = agent::TracedMethod::kRecorded;
    made->number = 1;
    made->language = settings::Language::kNative;
    made->name = "work";
    return made;
  }();
  return *method;
}

void EmitAsApplication() {
  static EventType* const type =
      agent::RegisterType({"test.Request", "", 0, true}, {{"path", FieldKind::kString}});
  const agent::Value path = agent::Text("/index");
  type->emit(*type, &path, 0);
}

void Nothing() {}
void TickOnce() { Tick(0); }
void NoteLongText() { Note(0, std::string(300, 'x')); }
void NoteHugeText() {
  static const std::array<char, 40'000> kText{};
  Note(0, {kText.data(), kText.size()});
}

void FillBlock() {
  do {
    Tick(0);
  } while (agent::current_thread->lanes[0].room() >= TickType().fixed_size);
}

constexpr Write kWrites[] = {
    {"FirstOfAThread", "test.Tick", Nothing, TickOnce},
    {"IntoABlockWithRoom", "test.Tick", TickOnce, TickOnce},
    {"IntoAFullBlock", "test.Tick", FillBlock, TickOnce},
    {"OfAnApplication", "test.Request", EmitAsApplication, EmitAsApplication},
    {"WithANewStack", "test.Stack", TickOnce, [] { EmitStack(1); }},
    {"WithARepeatedText", "test.Note", NoteLongText, NoteLongText},
    {"OfSeveralSpans", "test.Note", TickOnce, NoteHugeText},
    {"OfAFirstCall", "call", Nothing, TraceCall},
    {"OfALaterCall", "call", TraceCall, TraceCall},
};

}  // namespace

std::span<const Write> AllWrites() { return kWrites; }

EventType& TickType() {
  static EventType* const type = agent::RegisterType({"test.Tick"}, {{"n", FieldKind::kLong}});
  return *type;
}

EventType& NoteType() {
  static EventType* const type =
      agent::RegisterType({"test.Note"}, {{"n", FieldKind::kLong}, {"text", FieldKind::kString}});
  return *type;
}

bool Tick(uint64_t number, agent::Context context) {
  EventType& type = TickType();
  Writer writer(context);
  return writer && writer.Emit(type, {Number(number)});
}

bool Note(uint64_t number, std::string_view text) {
  EventType& type = NoteType();
  Writer writer;
  return writer && writer.Emit(type, {Number(number), agent::Text(text)});
}

bool EmitStack(uint64_t address, bool is_truncated) {
  static EventType* const type = agent::RegisterType({"test.Stack", "", wire::kHasStack}, {});
  const std::pair form(address, is_truncated);
  const auto walk = [](Writer& /*writer*/, const void* argument, agent::StackBuffer& stack) {
    const auto [frame, truncated] = *static_cast<const std::pair<uint64_t, bool>*>(argument);
    stack.Push(wire::Frame::OfAddress(0, frame));
    stack.truncated = truncated;
  };
  Writer writer;
  return writer &&
         writer.Emit(*type, {writer.Now(), 0, TakeStackWith(writer, walk, &form)}, nullptr);
}

void TraceCall() {
  if (!TryEnterCall(Method())) EnterCall(Method(), {});
  if (!TryExitCall(Method())) ExitCall(Method(), {});
}

}  // namespace tailfin::testing
