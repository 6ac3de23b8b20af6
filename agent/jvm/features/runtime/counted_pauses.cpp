#include "agent/jvm/features/runtime/counted_pauses.hpp"

#include <numeric>
#include <utility>

namespace tailfin::jvm {

void CountedPauses::Start() {
  for (size_t index = 0; index < runs_.size(); ++index) runs_before_[index] = runs_[index].Number();
  // As far as the counters tell, the id is the one that the JVM's log and JFR give.
  next_id_ = std::max(next_id_, std::reduce(runs_before_.begin(), runs_before_.end()));
  start_ = wire::SteadyNow();
}

void CountedPauses::End(const GaugedHeap& heap, bool writes) {
  if (start_ == 0) return;
  const Span span{std::exchange(start_, 0), wire::SteadyNow()};
  const auto id = static_cast<uint32_t>(next_id_++);
  // It includes the other safepoints since the last pause, which the counter does not tell apart.
  const int64_t so_far = reaching_.Number();
  const int64_t reaching = so_far - std::exchange(reaching_before_, so_far);
  if (!writes) return;
  const std::optional<Index> index = CollectorThatRan();
  Collection collection{.id = id,
                        .collector = NameOf(index),
                        .cause = std::string(CauseOf(NameOf(index))),
                        .span = span,
                        .sum_of_pauses = span.length(),
                        .longest_pause = span.length(),
                        .tenuring_threshold = heap.tenuring_threshold};
  if (index && collector_.family == Collector::kGenerational) {
    collection.generation =
        index == kYoung ? Collection::Generation::kYoung : Collection::Generation::kOld;
  }
  if (heap.used_before) collection.before = {*heap.used_before, heap.committed_before};
  if (heap.used_after) collection.after = {*heap.used_after, heap.committed_after};
  if (reaching_) writer_.WriteSafepoint(id, {span.from - reaching, span.to}, reaching);
  if (!reaching_) GcWriter::TestHold(span);
  writer_.WritePause(id, "GC Pause", span);
  writer_.WriteCollection(collection);
}

// A young collection that fails goes on as a full one.
std::optional<CountedPauses::Index> CountedPauses::CollectorThatRan() const {
  for (const Index index : {kFull, kConcurrent, kYoung}) {
    if (runs_[index].Number() != runs_before_[index]) return index;
  }
  return std::nullopt;
}

std::string_view CountedPauses::NameOf(std::optional<Index> index) const {
  if (index == kFull) return collector_.full;
  if (index == kConcurrent) return collector_.concurrent;
  return index || collector_.young == collector_.full ? collector_.young : "N/A";
}

// Most collectors have put the cause aside by now. The pauses of G1's concurrent cycle have none.
std::string_view CountedPauses::CauseOf(std::string_view collector) const {
  if (!cause_) return "Unknown GCCause";
  return cause_.Text() != "No GC" || collector == "G1Old" ? cause_.Text() : last_cause_.Text();
}

}  // namespace tailfin::jvm
