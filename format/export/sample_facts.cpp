#include "format/export/sample_facts.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "common/settings/units.hpp"
#include "format/model/type_facts.hpp"

namespace tailfin::exports {
namespace {

constexpr model::Nanos kAsyncProfilerCpuInterval = 10 * model::kMillisecond;
constexpr model::Nanos kAsyncProfilerWallInterval = 50 * model::kMillisecond;

// The type's row, if it lacks facts that it needs.
const SampleType* AwaitsFacts(const model::Process& process, const model::EventType& type) {
  const SampleType* const row = FindSampleType(type);
  if (row == nullptr || row->quirk == Quirk::kNone) return nullptr;
  // Only Tailfin names the host, and its allocation weights are right as they are.
  const bool is_right =
      row->quirk == Quirk::kFirstWeighsPast && (!process.host.empty() || type.trace_id == 0);
  return is_right || std::ranges::any_of(type.settings, model::IsFact) ? nullptr : row;
}

const model::Column* FindColumn(const model::EventType& type, const model::EventTable& table,
                                std::string_view name, model::FieldKind kind) {
  const auto field = type.FindField(name);
  return field && type.fields[*field].kind == kind ? &table.columns[model::kFirstField + *field]
                                                   : nullptr;
}

int64_t LeadingNumber(std::string_view text) {
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::string Always(int64_t number) {
  Timeline timeline;
  timeline.Set(0, number);
  return timeline.Text();
}

int64_t MedianOr0(std::vector<int64_t> numbers) {
  if (numbers.empty()) return 0;
  const auto middle = numbers.begin() + static_cast<ptrdiff_t>((numbers.size() - 1) / 2);
  std::ranges::nth_element(numbers, middle);
  return *middle;
}

}  // namespace

SampleFacts::History& SampleFacts::HistoryOf(const model::Process& process) {
  return histories_[{process.pid, process.stream, process.host}];
}

void SampleFacts::BeginChunk(const model::Chunk& chunk) {
  has_settings_ = holds_back_ = false;
  for (model::Id id = 1; id <= chunk.constants.types.count(); ++id) {
    holds_back_ |= AwaitsFacts(chunk.process, chunk.constants.types[id]) != nullptr;
  }
  if (!holds_back_) next_.BeginChunk(chunk);
}

void SampleFacts::Write(const model::Chunk& chunk, const model::Batch& batch) {
  for (const model::EventTable& table : batch.tables) {
    const std::string& name = chunk.constants.types[table.type].name;
    if (name.ends_with("jdk.ActiveSetting")) ReadSettings(chunk, batch, table);
    if (name == "jdk.ThreadStart" && chunk.process.host.empty()) NoteThreadStarts(chunk, table);
  }
  holds_back_ ? held_.push_back(batch) : next_.Write(chunk, batch);
}

void SampleFacts::EndChunk(const model::Chunk& chunk) {
  if (!holds_back_) return next_.EndChunk(chunk);
  model::Chunk noted = chunk;
  for (model::Id id = 1; id <= noted.constants.types.count(); ++id) {
    model::EventType& type = noted.constants.types[id];
    const SampleType* const row = AwaitsFacts(chunk.process, type);
    if (row == nullptr) continue;
    if (row->quirk == Quirk::kFirstWeighsPast) {
      model::AddFact(kFirstWeightsFact, FirstWeights(chunk, id).Text(), type);
    } else if (row->quirk == Quirk::kOneListPerChunk) {
      model::AddFact(kListedAtFact, Always(chunk.range.to), type);
    } else {
      NoteIntervals(HistoryOf(chunk.process).settings, *row, type);
    }
  }
  next_.BeginChunk(noted);
  for (const model::Batch& batch : std::exchange(held_, {})) next_.Write(noted, batch);
  next_.EndChunk(noted);
}

void SampleFacts::ReadSettings(const model::Chunk& chunk, const model::Batch& batch,
                               const model::EventTable& table) {
  const model::EventType& type = chunk.constants.types[table.type];
  const model::Column* const ids = FindColumn(type, table, "id", model::FieldKind::kLong);
  const model::Column* const names = FindColumn(type, table, "name", model::FieldKind::kString);
  const model::Column* const values = FindColumn(type, table, "value", model::FieldKind::kString);
  if (ids == nullptr || names == nullptr || values == nullptr) return;
  ActiveSettings& active = HistoryOf(chunk.process).settings;
  // Each writer states all its settings in each chunk, and one process may have two writers.
  if (!std::exchange(has_settings_, true)) active = {};
  for (size_t row = 0; row < table.rows(); ++row) {
    const std::string_view name = batch.strings[(*names)[row]];
    const std::string_view value = batch.strings[(*values)[row]];
    int64_t interval = 0;
    if (name == "period") interval = settings::ParseDuration(value).value_or(0);
    if (name == "interval") interval = active.interval = LeadingNumber(value);
    if (interval > 0) active.intervals[(*ids)[row]].Set(table.start(row), interval);
    if (name == "event") active.event = value;
    if (name == "wall") active.wall = LeadingNumber(value);
  }
}

void SampleFacts::NoteIntervals(const ActiveSettings& settings, const SampleType& row,
                                model::EventType& type) {
  if (row.quirk != Quirk::kWeighsByEngine || !settings.event) {
    const auto found = settings.intervals.find(type.trace_id);
    if (found == settings.intervals.end()) return;
    return model::AddFact(row.measure == "wall" ? kWallIntervalFact : kCpuIntervalFact,
                          found->second.Text(), type);
  }
  const std::string& event = *settings.event;
  if (settings.wall || event == "wall") {
    const int64_t wall = settings.wall.value_or(settings.interval);
    model::AddFact(kWallIntervalFact, Always(wall > 0 ? wall : kAsyncProfilerWallInterval), type);
  }
  if (event.empty() || event == "wall") return;
  const bool is_time = event == "cpu" || event == "cpu-clock" || event.ends_with("timer");
  if (!is_time) model::AddFact(kCounterFact, event, type);
  if (settings.interval > 0 || is_time) {
    model::AddFact(kCpuIntervalFact,
                   Always(settings.interval > 0 ? settings.interval : kAsyncProfilerCpuInterval),
                   type);
  }
}

// A thread that starts during the recording has allocated nothing before it.
void SampleFacts::NoteThreadStarts(const model::Chunk& chunk, const model::EventTable& table) {
  const model::Column* const threads =
      FindColumn(chunk.constants.types[table.type], table, "thread", model::FieldKind::kThread);
  if (threads == nullptr) return;
  std::set<uint64_t>& weighed = HistoryOf(chunk.process).weighed_threads;
  for (const uint64_t thread : *threads)
    weighed.insert(chunk.constants.threads[static_cast<model::Id>(thread)].java_id);
}

// Nothing tells how much of a first weight belongs to the recording. So it counts for no more than
// a typical later sample of its thread, or else of any thread.
Timeline SampleFacts::FirstWeights(const model::Chunk& chunk, model::Id type) {
  std::map<uint64_t, std::vector<std::pair<model::Nanos, int64_t>>> by_thread;
  for (const model::Batch& batch : held_) {
    for (const model::EventTable& table : batch.tables) {
      if (table.type != type) continue;
      const model::Column* const weights =
          FindColumn(chunk.constants.types[type], table, "weight", model::FieldKind::kLong);
      for (size_t row = 0; weights != nullptr && row < table.rows(); ++row) {
        const model::Thread& thread = chunk.constants.threads[table.thread(row)];
        // The JVM counts by carrier, which the event of a virtual thread does not name.
        if (!thread.is_virtual)
          by_thread[thread.java_id].emplace_back(table.start(row), (*weights)[row]);
      }
    }
  }
  std::set<uint64_t>& weighed = HistoryOf(chunk.process).weighed_threads;
  std::vector<int64_t> all_right;
  std::vector<model::Nanos> lone_firsts;
  Timeline limits;
  for (auto& [thread, samples] : by_thread) {
    std::ranges::sort(samples);
    const bool has_first = weighed.insert(thread).second;
    std::vector<int64_t> right;
    for (size_t index = has_first ? 1 : 0; index < samples.size(); ++index)
      right.push_back(samples[index].second);
    all_right.insert(all_right.end(), right.begin(), right.end());
    if (has_first && right.empty()) lone_firsts.push_back(samples[0].first);
    if (has_first && !right.empty()) limits.Set(samples[0].first, MedianOr0(std::move(right)));
  }
  const int64_t typical = MedianOr0(std::move(all_right));
  for (const model::Nanos time : lone_firsts) limits.Set(time, typical);
  return limits;
}

}  // namespace tailfin::exports
