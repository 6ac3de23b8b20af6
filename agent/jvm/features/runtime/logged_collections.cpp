#include "agent/jvm/features/runtime/logged_collections.hpp"
#include "agent/jvm/vm/feature.hpp"

#include <algorithm>
#include <utility>

namespace tailfin::jvm {
namespace {

bool Mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Generational ZGC puts "y: ", "Y: " or "O: " before the name of a phase.
std::string_view WithoutGeneration(std::string_view title) {
  return title.size() > 3 && title[1] == ':' ? title.substr(3) : title;
}

std::optional<HeapUse> HeapOf(std::optional<int64_t> used, int64_t committed) {
  if (!used) return std::nullopt;
  return HeapUse{*used, std::max(committed, *used)};
}

// Splits a title such as "Pause Young (Normal) (G1 Evacuation Pause)" into a name and a cause. Only
// G1's young pauses have brackets in their name.
std::pair<std::string_view, std::string_view> SplitCause(std::string_view title, bool is_g1_young) {
  const size_t name_end = is_g1_young ? title.find(") (") + 1 : title.find(" (");
  if (name_end == 0 || name_end == std::string_view::npos) return {title, "Unknown GCCause"};
  return {title.substr(0, name_end), FirstBracketed(title.substr(name_end))};
}

// Shenandoah gives a cycle's cause only in the line that says why it starts.
std::string_view CauseOfTrigger(std::string_view title) {
  if (const size_t at = title.find("equest ("); at != std::string_view::npos) {
    return FirstBracketed(title.substr(at));
  }
  return Mentions(title, "Allocation Failure") ? "Allocation Failure" : "Concurrent GC";
}

}  // namespace

std::string_view LoggedCollections::selection() const {
  if (collector_.family == Collector::kGenerational) return "gc,gc+jni=debug,safepoint";
  return collector_.family == Collector::kZgc ? "gc,gc+phases,safepoint" : "gc,safepoint";
}

void LoggedCollections::TakeLine(int64_t time, const GcLogLine& line, int64_t committed) {
  constexpr size_t kMostPausesInSafepoint = 16;
  if (!line.id) return TakeLineWithoutId(time, line);
  if (!WithoutGeneration(line.title).starts_with("Pause ")) {
    return TakeCycleLine(time, line, committed);
  }
  if (!line.duration || pauses_.size() == kMostPausesInSafepoint) return;
  committed = line.committed.value_or(committed);
  Pause pause{*line.id,
              std::string(line.title),
              {time - *line.duration, time},
              HeapOf(line.used_before, committed),
              HeapOf(line.used_after, committed)};
  // G1's marking thread may log the start of its cycle before the safepoint has ended.
  if (Mentions(line.title, "(Concurrent Start)")) {
    next_cause_ = SplitCause(line.title, true).second;
    heap_before_cycle_ = pause.after;
  }
  // JDK 11 logs a young collection that goes on as a full one around the full one.
  if (!pauses_.empty() && pause.id < pauses_.back().id &&
      pause.span.from < pauses_.back().span.from) {
    pause.span.to = pauses_.back().span.from;
    pause.after = pauses_.back().before;
    pauses_.insert(pauses_.end() - 1, std::move(pause));
    return;
  }
  pauses_.push_back(std::move(pause));
}

// The stalls of the collector's own threads have an id, and hold up no thread of the program.
void LoggedCollections::TakeLineWithoutId(int64_t time, const GcLogLine& line) {
  const std::string_view title = line.title;
  if (collector_.family == Collector::kGenerational) return TakeCriticalSectionLine(time, title);
  if (collector_.family == Collector::kZgc && line.duration && title.ends_with(')') &&
      (title.starts_with("Allocation Stall (") || title.starts_with("Relocation Stall ("))) {
    const size_t open = title.find('(');
    writer_.WriteStall(title.substr(0, open - 1), title.substr(open + 1, title.size() - open - 2),
                       {time - *line.duration, time});
  } else if (title.starts_with("Trigger")) {
    next_cause_ = CauseOfTrigger(title);
  } else if (title.starts_with("Failed to allocate") && !Mentions(title, "evacuation") &&
             !failed_allocation_) {
    agent::JavaThread thread;
    agent::DescribeJavaThread(thread);
    failed_allocation_ = {time, {thread.name, thread.name_size}};
  }
}

// Nothing may be collected while a thread is in a JNI critical section, so a thread that needs room
// waits for the last of those to end. JDK 25 logs the length of that wait, and the others its ends.
void LoggedCollections::TakeCriticalSectionLine(int64_t time, std::string_view line) {
  constexpr std::string_view kKind = "JNI Critical Section";
  const size_t open = line.find('"'), close = line.rfind('"');
  if (open == close) return;
  const std::string_view thread = line.substr(open + 1, close - open - 1);
  if (const auto waited = NumberAfter(line.substr(0, open), "Resumed after ", 1'000'000)) {
    if (*waited != 0) writer_.WriteStall(kKind, thread, {time - *waited, time});
  } else if (line.starts_with("Setting _needs_gc")) {
    is_collection_held_up_ = true;
  } else if (line.starts_with("Allocation failed") && is_collection_held_up_) {
    held_up_threads_.push_back({time, std::string(thread)});
  } else if (line.starts_with("Performing GC after")) {
    is_collection_held_up_ = false;
    for (const Stall& stall : std::exchange(held_up_threads_, {})) {
      writer_.WriteStall(kKind, stall.thread, {stall.from, time});
    }
  }
}

void LoggedCollections::TakeCycleLine(int64_t time, const GcLogLine& line, int64_t committed) {
  const std::string_view title = line.title;
  const bool is_known = std::ranges::count(cycles_, *line.id, &Collection::id) != 0;
  const int64_t start = time - line.duration.value_or(0);
  const auto note_heap = [&](Collection& cycle) {
    const int64_t size = line.committed.value_or(committed);
    if (!cycle.before) cycle.before = HeapOf(line.used_before, size);
    if (line.used_after) cycle.after = HeapOf(line.used_after, size);
  };
  switch (collector_.family) {
    case Collector::kGenerational:  // "Concurrent Mark Cycle", and again with its duration.
      if (!title.starts_with("Concurrent ") || !title.ends_with(" Cycle")) return;
      CycleWith(*line.id, start);
      if (line.duration) EndCycle(*line.id, time);
      return;
    case Collector::kZgc: {  // "Major Collection (Warmup)", and at its end with the heap.
      if (title.find(" Collection (") > std::string_view("Garbage").size()) return;
      Collection& cycle = CycleWith(*line.id, start);
      cycle.collector = title.starts_with("Minor") ? collector_.young : collector_.concurrent;
      cycle.cause = FirstBracketed(title);
      note_heap(cycle);
      if (line.used_after && !title.starts_with("Minor")) TellOfExaminedHeap(cycle);
      if (line.used_after || title.ends_with("Aborted")) EndCycle(*line.id, time);
      return;
    }
    case Collector::kShenandoah: {  // It logs only phases, so the last one ends the cycle.
      const bool begins = title.starts_with("Concurrent reset") && !Mentions(title, "after");
      if (!is_known && !begins) return;
      Collection& cycle = CycleWith(*line.id, start);
      const bool has_cleaned_up = cycle.after.has_value();
      note_heap(cycle);
      cycle.span.to = time;
      if (title.starts_with("Concurrent Final Roots") ||
          (title.starts_with("Concurrent cleanup") && has_cleaned_up)) {
        TellOfExaminedHeap(cycle);
        EndCycle(*line.id, time);
      }
      return;
    }
  }
}

void LoggedCollections::TakeSafepoint(int64_t time, SafepointTimes times, const GaugedHeap& heap) {
  if (pauses_.empty()) return;
  // A line is logged a little after what it tells of, so the earlier of two times is the truer.
  const int64_t first_pause =
      std::ranges::min(pauses_, {}, [](const Pause& pause) { return pause.span.from; }).span.from;
  const int64_t start = std::min(time - times.total, first_pause - times.reaching);
  Span safepoint{start, start + times.total};
  // The rest of such a safepoint goes to the dump or the histogram, and not to the collector.
  const Pause& last = pauses_.back();
  if (Mentions(last.title, "(Heap Dump Initiated") ||
      Mentions(last.title, "(Heap Inspection Initiated")) {
    safepoint.to = std::min(safepoint.to, last.span.to);
  }
  writer_.WriteSafepoint(pauses_.front().id, safepoint, times.reaching);

  const bool has_generations = collector_.family == Collector::kGenerational;
  if (has_generations && heap.used_before) {
    pauses_.front().before = HeapOf(heap.used_before, heap.committed_before);
  }
  if (has_generations && heap.used_after) {
    pauses_.back().after = HeapOf(heap.used_after, heap.committed_after);
  }
  for (Pause& pause : pauses_) {
    const int64_t late = std::max<int64_t>(pause.span.to - safepoint.to, 0);
    pause.span = {pause.span.from - late, pause.span.to - late};
    const bool is_whole =
        pause.title.starts_with("Pause Young") || pause.title.starts_with("Pause Full");
    if (has_generations && is_whole) {
      WriteWholeCollection(pause, heap.tenuring_threshold);
    } else {
      AddToCycle(pause);
    }
  }
  pauses_.clear();
}

void LoggedCollections::WriteWholeCollection(const Pause& pause, int64_t tenuring_threshold) {
  const bool is_young = pause.title.starts_with("Pause Young");
  const auto [name, cause] = SplitCause(pause.title, is_young && collector_.young == "G1New");
  writer_.WritePause(pause.id, name, pause.span);
  writer_.WriteCollection(
      {.id = pause.id,
       .collector = is_young ? collector_.young : collector_.full,
       .cause = std::string(cause),
       .generation = is_young ? Collection::Generation::kYoung : Collection::Generation::kOld,
       .span = pause.span,
       .sum_of_pauses = pause.span.length(),
       .longest_pause = pause.span.length(),
       .tenuring_threshold = tenuring_threshold,
       .before = pause.before,
       .after = pause.after});
}

void LoggedCollections::AddToCycle(const Pause& pause) {
  writer_.WritePause(pause.id, pause.title, pause.span);
  Collection& cycle = CycleWith(pause.id, pause.span.from);
  cycle.sum_of_pauses += pause.span.length();
  cycle.longest_pause = std::max(cycle.longest_pause, pause.span.length());
  cycle.span.to = pause.span.to;
  if (!cycle.before) cycle.before = pause.before;
  if (pause.after) cycle.after = pause.after;
  if (collector_.family != Collector::kShenandoah) return;
  const bool is_last_resort =
      pause.title.starts_with("Pause Degenerated") || pause.title.starts_with("Pause Full");
  if (!is_last_resort && !pause.title.starts_with("Pause Final Roots")) return;
  // A degenerated collection goes on with the marking of an earlier cycle.
  if (!pause.title.starts_with("Pause Degenerated")) TellOfExaminedHeap(cycle);
  EndCycle(pause.id, pause.span.to);
}

void LoggedCollections::TellOfExaminedHeap(const Collection& cycle) const {
  const wire::Ticks began = writer_.TicksAt(cycle.span.from);
  ForEachFeature([&](Feature& feature) { feature.OnHeapExamined(began); });
}

// A cycle whose end is not logged, such as one that was given up, ends when too many others run.
Collection& LoggedCollections::CycleWith(uint32_t id, int64_t start) {
  const auto found = std::ranges::find(cycles_, id, &Collection::id);
  if (found != cycles_.end()) return *found;
  if (cycles_.size() == (collector_.family == Collector::kZgc ? 2 : 1)) {
    EndCycle(cycles_.front().id, cycles_.front().span.to);
  }
  const bool has_generations = collector_.family == Collector::kGenerational;
  return cycles_.emplace_back(Collection{
      .id = id,
      .collector = collector_.concurrent,
      .cause = next_cause_.empty() ? "Unknown GCCause" : std::exchange(next_cause_, ""),
      .generation = has_generations ? Collection::Generation::kOld : Collection::Generation::kNone,
      .span = {start, start},
      .before = std::exchange(heap_before_cycle_, std::nullopt)});
}

void LoggedCollections::EndCycle(uint32_t id, int64_t time) {
  const auto cycle = std::ranges::find(cycles_, id, &Collection::id);
  cycle->span.to = time;
  writer_.WriteCollection(*cycle);
  // The thread waits for the first collection that begins after its allocation has failed.
  if (failed_allocation_ && cycle->span.from >= failed_allocation_->from) {
    const Stall stall = *std::exchange(failed_allocation_, std::nullopt);
    writer_.WriteStall("Allocation Stall", stall.thread, {stall.from, time});
  }
  cycles_.erase(cycle);
}

}  // namespace tailfin::jvm
