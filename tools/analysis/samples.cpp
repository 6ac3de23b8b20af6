#include "tools/analysis/samples.hpp"

#include <utility>

#include "format/model/loss.hpp"
#include "tools/analysis/sites.hpp"

namespace tailfin::analysis {
namespace {

using model::FieldKind;
using model::Unit;

constexpr int kStacklessRank = 1000;

std::optional<size_t> FieldOfKind(const model::EventType& type, std::string_view name,
                                  FieldKind kind) {
  const auto field = type.FindField(name);
  return field && type.fields[*field].kind == kind ? field : std::nullopt;
}

// As exports::MeasuresOf, and also for the events of a thread that come without stacks.
std::vector<exports::Measure> WeighingsOf(const model::EventType& type) {
  if (type.name == model::kLossTypeName || type.name == "jdk.ActiveSetting") return {};
  std::vector<exports::Measure> measures = exports::MeasuresOf(type);
  if (!measures.empty() || type.thread_field.empty()) return measures;
  exports::Measure weighing{kStacklessRank, type.name};
  if (type.has_duration) {
    weighing.weight_column = model::kDuration;
    weighing.weight_unit = "nanoseconds";
  }
  return {weighing};
}

Measure Describe(const model::EventType& type, const exports::Measure& weighing) {
  Measure measure{weighing.rank, weighing.name, type.name, type.name};
  if (weighing.weight_unit == "nanoseconds") measure.unit = Unit::kNanoseconds;
  if (weighing.weight_unit == "bytes") measure.unit = Unit::kBytes;
  if (!weighing.is_known) return measure;
  measure.is_sampled = weighing.name != "lock" && weighing.name != "gc";
  static const std::map<std::string, std::pair<std::string, std::string>> kNames{
      {"cpu", {"cpu", "CPU time"}},
      {"cpu_time", {"cpu", "CPU time (JDK timer)"}},
      {"cpu_wall", {"cpu", "CPU time (from wall samples)"}},
      {"malloc", {"malloc", "Native allocation"}},
      {"wall", {"wall", "Wall time"}},
      {"runnable", {"runnable", "Waiting for a processor"}},
      {"exceptions", {"exceptions", "Exceptions"}},
      {"alloc", {"alloc", "Allocation"}},
      {"alloc_tlab", {"alloc", "Allocation (TLAB)"}},
      {"lock", {"lock", "Lock waits"}},
      {"live", {"live", "Live objects"}},
      {"gc", {"gc", "GC pauses"}}};
  if (const auto known = kNames.find(weighing.name); known != kNames.end()) {
    std::tie(measure.name, measure.label) = known->second;
  }
  if (weighing.name == "cpu" && !weighing.has_weight()) measure.label = "CPU samples";
  if (weighing.name == "wall" && !weighing.has_weight()) measure.label = "Wall samples";
  if (!weighing.counter.empty()) measure.name = measure.label = weighing.counter;
  // The same measure adds up, whichever recorder's type it comes in.
  if (weighing.name == "cpu") measure.type = "jdk.ExecutionSample";
  if (weighing.name == "wall") measure.type = "tailfin.WallSample";
  if (weighing.name == "alloc") measure.type = "jdk.ObjectAllocationSample";
  if (weighing.name == "live") measure.type = "jdk.OldObjectSample";
  if (weighing.name == "gc" || weighing.name == "alloc_tlab" || weighing.name == "lock")
    measure.type.clear();
  return measure;
}

void CutToWindow(model::TimeRange window, Sample& sample) {
  model::Nanos end = 0;
  if (sample.span <= 0 || __builtin_add_overflow(sample.time, sample.span, &end) ||
      window.Contains({sample.time, end})) {
    return;
  }
  __extension__ using Wide = __int128;
  const model::Nanos from = std::clamp(window.from, sample.time, end);
  const model::Nanos span = std::clamp(window.to, from, end) - from;
  sample.weight = static_cast<int64_t>(Wide{sample.weight} * span / sample.span);
  sample.time = from;
  sample.span = span;
}

}  // namespace

std::vector<ThreadId> Dictionary::MergeThreads() const {
  // An entry that was made from outside may lack the Java id.
  std::map<std::pair<uint32_t, uint64_t>, uint64_t> java_ids;
  for (ThreadId id = 0; id < threads.size(); ++id) {
    const Thread& thread = threads[id];
    if (thread.java_id != 0) java_ids.try_emplace({thread.process, thread.os_id}, thread.java_id);
  }
  const auto key_of = [&](ThreadId id) {
    const Thread& thread = threads[id];
    const uint64_t java_id = thread.java_id != 0 || thread.os_id == 0
                                 ? thread.java_id
                                 : java_ids[{thread.process, thread.os_id}];
    const uint64_t other_id = thread.os_id != 0 ? thread.os_id : uint64_t{id} << 32;
    return std::tuple(thread.process, java_id, java_id != 0 ? 0 : other_id);
  };
  std::map<std::tuple<uint32_t, uint64_t, uint64_t>, ThreadId> newest;
  for (ThreadId id = 0; id < threads.size(); ++id) {
    ThreadId& chosen = newest.try_emplace(key_of(id), id).first->second;
    if (threads[id].java_id != 0 || threads[chosen].java_id == 0) chosen = id;
  }
  std::vector<ThreadId> merged(threads.size());
  for (ThreadId id = 0; id < threads.size(); ++id) merged[id] = newest[key_of(id)];
  return merged;
}

std::optional<size_t> TimedMethodField(const model::EventType& type) {
  // The duration of a jdk.Compilation is not its method's.
  return type.name == "jdk.MethodTrace" ? FieldOfKind(type, "method", FieldKind::kMethod)
                                        : std::nullopt;
}

void SampleSink::BeginChunk(const model::Chunk& chunk) {
  const model::Process& process = chunk.process;
  process_ = dictionary_.processes.Add({process.pid, process.name, process.host, process.stream});
  held_ = live_.BeginChunk(chunk);
  stacks_.emplace(chunk.constants, dictionary_.tree);
  classes_.clear();
  threads_.assign(chunk.constants.threads.count() + 1, std::nullopt);
}

void SampleSink::Write(const model::Chunk& chunk, const model::Batch& batch) {
  for (const model::EventTable& table : batch.tables) {
    const model::EventType& type = chunk.constants.types[table.type];
    if (table.rows() == 0) continue;
    for (const auto& weighing : WeighingsOf(type)) {
      if (Wants(type, weighing)) WriteTable(chunk, batch, table, weighing);
    }
  }
}

void SampleSink::WriteTable(const model::Chunk& chunk, const model::Batch& batch,
                            const model::EventTable& table, const exports::Measure& weighing) {
  const model::EventType& type = chunk.constants.types[table.type];
  Measure measure = Describe(type, weighing);
  const auto method = TimedMethodField(type);
  const auto counter = FieldOfKind(type, "counter", FieldKind::kString);
  const model::Column* const counters =
      weighing.is_known && counter ? &table.columns[model::kFirstField + *counter] : nullptr;
  const bool is_census = weighing.is_known && weighing.name == "live";
  const WaitFields wait_fields(type);
  const bool is_spread = type.has_duration && weighing.weight_unit == "nanoseconds";
  const size_t class_field = FindClassField(type).value_or(SIZE_MAX);
  const bool has_lines = measure.name == "cpu";
  Wait wait;
  std::optional<MeasureId> id;
  for (size_t row = 0; row < table.rows(); ++row) {
    if (!weighing.Includes(chunk.constants, batch.strings, table, row)) continue;
    if (counters != nullptr && batch.strings[(*counters)[row]] != measure.name) {
      measure.name = measure.label = batch.strings[(*counters)[row]];
      id.reset();
    }
    if (!id) id = dictionary_.measures.Add(measure);
    const auto leaf = static_cast<model::Id>(method ? table.field(*method, row) : model::kNone);
    Sample sample{*id,
                  ResolveThread(chunk, table.thread(row)),
                  stacks_->Resolve(table.stack(row), leaf),
                  weighing.ListedAt(table, row),
                  scale_.Weigh(weighing, chunk, table, row),
                  weighing.Count(table, row),
                  is_spread ? table.duration(row) : 0};
    if (is_spread) CutToWindow(batch.window, sample);
    if (wait_fields.has_waits() &&
        wait_fields.Read(chunk.constants, batch.strings, table, row, wait)) {
      judge_.Judge(sample.stack, wait);
      sample.wait = dictionary_.waits.Add(wait);
    }
    if (weighing.is_known && class_field != SIZE_MAX) {
      sample.detail = ResolveClass(
          chunk.constants,
          ClassIn(chunk.constants, type.fields[class_field], table.field(class_field, row)));
    } else if (const auto& frames = chunk.constants.stacks[table.stack(row)].frames;
               has_lines && !frames.empty() && chunk.constants.frames[frames[0]].line > 0) {
      sample.detail = chunk.constants.frames[frames[0]].line;
    }
    is_census ? HoldLive(sample) : Add(sample);
  }
}

void SampleSink::HoldLive(const Sample& sample) {
  if (held_ == nullptr) return;
  std::vector<Sample>& held = *held_;
  if (!held.empty() && held[0].time < sample.time) held.clear();
  if (held.empty() || held[0].time == sample.time) held.push_back(sample);
}

void SampleSink::EndChunk(const model::Chunk& /*chunk*/) { stacks_.reset(); }

void SampleSink::Finish() {
  held_ = nullptr;
  std::exchange(live_, {}).ForEach([&](const std::vector<Sample>& samples) {
    for (const Sample& sample : samples) Add(sample);
  });
}

uint32_t SampleSink::ResolveClass(const model::Constants& constants, model::Id id) {
  const auto [entry, is_new] = classes_.try_emplace(id);
  if (is_new) entry->second = dictionary_.classes.Add(SourceName(constants.classes[id].name));
  return entry->second;
}

ThreadId SampleSink::ResolveThread(const model::Chunk& chunk, model::Id thread) {
  if (!threads_[thread]) {
    const model::Thread& entry = chunk.constants.threads[thread];
    threads_[thread] =
        dictionary_.threads.Add({process_, entry.trace_id, entry.os_id, entry.java_id,
                                 thread == model::kNone ? "[no thread]" : entry.name()});
  }
  return *threads_[thread];
}

}  // namespace tailfin::analysis
