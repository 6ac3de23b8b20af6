#include "agent/jvm/features/runtime/gc_writer.hpp"
#include "agent/core/triggers.hpp"
#include "agent/jvm/vm/feature.hpp"

namespace tailfin::jvm {

using agent::Number;
using agent::Text;

bool GcWriter::has_types() const {
  return collection_ && young_ && old_ && pause_ && heap_summary_ && safepoint_ && stall_;
}

// Events are timed in ticks, whose rate is measured over all the time since this object was made.
wire::Ticks GcWriter::TicksAt(int64_t time, wire::ClockReading now) const {
  const double rate = static_cast<double>(now.ticks - origin_.ticks) /
                      static_cast<double>(std::max<int64_t>(now.time - origin_.time, 1));
  return now.ticks - static_cast<int64_t>(static_cast<double>(now.time - time) * rate);
}

void GcWriter::Write(agent::EventType* type, Span span,
                     std::initializer_list<agent::Value> values) const {
  agent::Writer writer;
  if (!writer) return;
  const wire::ClockReading now = wire::ReadBoth(clock_, CLOCK_MONOTONIC);
  writer.Emit(*type, {TicksAt(span.from, now), TicksAt(span.to, now)}, values.begin());
}

void GcWriter::WriteCollection(const Collection& collection) const {
  const agent::Value id = Number(collection.id);
  const auto summarize = [&](int64_t time, std::string_view when, std::optional<HeapUse> heap) {
    if (!heap || IsLeftToJfr({time, time})) return;
    Write(heap_summary_, {time, time},
          {id, Text(when), Number(heap->used), Number(heap->committed)});
  };
  summarize(collection.span.from, "Before GC", collection.before);
  if (!IsLeftToJfr(collection.span)) {
    Write(collection_, collection.span,
          {id, Text(collection.collector), Text(collection.cause), Number(collection.sum_of_pauses),
           Number(collection.longest_pause)});
    if (collection.generation == Collection::Generation::kYoung) {
      Write(young_, collection.span, {id, Number(collection.tenuring_threshold)});
    } else if (collection.generation == Collection::Generation::kOld) {
      Write(old_, collection.span, {id});
    }
  }
  summarize(collection.span.to, "After GC", collection.after);
  if (!collection.after || largest_heap_ <= 0) return;
  const auto used = static_cast<double>(collection.after->used);
  const double share = used / static_cast<double>(largest_heap_);
  agent::TestFigure(settings::Condition::kHeap, used);
  agent::TestFigure(settings::Condition::kHeapShare, 100 * share);
  const bool is_minor_of_zgc = collection.collector == "ZGC Minor";
  if (!is_minor_of_zgc) ForEachFeature([&](Feature& feature) { feature.OnHeapCollected(share); });
}

void GcWriter::WritePause(uint32_t id, std::string_view name, Span span) const {
  if (!IsLeftToJfr(span)) Write(pause_, span, {Number(id), Text(name)});
}

void GcWriter::WriteSafepoint(uint32_t id, Span span, int64_t time_to_safepoint) const {
  Write(safepoint_, span, {Number(id), Number(time_to_safepoint)});
  TestHold(span);
}

void GcWriter::WriteStall(std::string_view kind, std::string_view thread, Span span) const {
  Write(stall_, span, {Text(kind), Text(thread)});
  TestHold(span);
}

void GcWriter::TestHold(Span span) {
  agent::TestFigure(settings::Condition::kGc, static_cast<double>(span.length()));
}

void GcWriter::LeaveToJfr(bool leaves) {
  if (leaves) jfr_from_ = wire::SteadyNow();
  jfr_until_ = leaves ? INT64_MAX : wire::SteadyNow();
}

}  // namespace tailfin::jvm
