#include "daemon/features/leaks/live_objects.hpp"

#include <unordered_set>

#include "daemon/ingest/chunk_series.hpp"
#include "format/wire/live_objects.hpp"

namespace tailfin::daemon {
namespace {

using model::FieldKind;
using model::Unit;
using wire::Artifact;
using wire::LiveObject;

constexpr const char* kObjectType = "jdk.types.OldObject";
constexpr const char* kReferenceType = "jdk.types.Reference";

struct Entry {
  wire::SampledObject untrusted;
  uint64_t weight;
  LiveObject::State state;
};

std::vector<Entry> CopyEntries(const wire::LiveTable* table) {
  std::vector<Entry> entries;
  if (table == nullptr) return entries;
  const size_t used = std::min<size_t>(table->used, table->entries.size());
  for (const LiveObject& live : std::span(table->entries).first(used)) {
    // An entry changes once as it survives. One that keeps changing is new, and can wait.
    for (int tries = 0; tries < 2; ++tries) {
      const uint32_t version = live.version.load(std::memory_order_acquire);
      if (LiveObject::StateOf(version) == LiveObject::kFree) break;
      const Entry entry{live.object, live.weight, LiveObject::StateOf(version)};
      std::atomic_thread_fence(std::memory_order_acquire);
      if (live.version.load(std::memory_order_relaxed) != version) continue;
      entries.push_back(entry);
      break;
    }
  }
  return entries;
}

// It has the fields that the JDK's `jfr` tool expects, though some stay unknown, and adds the
// weight.
const model::EventType& SampleType() {
  static const model::EventType type{
      .name = "jdk.OldObjectSample",
      .label = "Old Object Sample",
      .has_stack = true,
      .thread_field = "eventThread",
      .fields = {
          {"allocationTime", FieldKind::kLong, Unit::kTimestamp, false, "Allocation Time"},
          {"objectSize", FieldKind::kLong, Unit::kBytes, false, "Object Size"},
          {"objectAge", FieldKind::kLong, Unit::kNanoseconds, false, "Object Age"},
          {"lastKnownHeapUsage", FieldKind::kLong, Unit::kBytes, false, "Last Known Heap Usage"},
          {.name = "object",
           .kind = FieldKind::kValue,
           .label = "Object",
           .type_name = kObjectType},
          {"arrayElements", FieldKind::kInt, Unit::kNone, false, "Array Elements"},
          {"weight", FieldKind::kLong, Unit::kBytes, false, "Live Bytes That It Stands For"}}};
  return type;
}

model::Id DeclareObject(model::Constants& constants) {
  const auto reference = [](const char* name, const char* type) {
    return model::Field{
        .name = name, .kind = FieldKind::kValue, .type_name = type, .is_pooled = true};
  };
  constants.declarations.Add(
      {.name = kReferenceType, .fields = {reference("object", kObjectType)}});
  return constants.declarations.Add({.name = kObjectType,
                                     .fields = {{"type", FieldKind::kClass},
                                                {"description", FieldKind::kString},
                                                reference("referrer", kReferenceType)}});
}

class Rows {
 public:
  Rows(ChunkSeries& series, const TickConverter& clock)
      : chunk_(series.chunk()),
        resolver_(series.resolver()),
        clock_(clock),
        type_(chunk_.AddType(SampleType())),
        declaration_(DeclareObject(chunk_.constants())) {}

  void Add(const Entry& entry, model::Nanos now) {
    constexpr uint64_t kUnknown = uint64_t{1} << 63;
    const wire::SampledObject& object = entry.untrusted;
    const model::Nanos allocated = clock_.ToTime(object.time);
    const model::Id thread = resolver_.Resolve(Artifact::kThread, object.thread);
    const model::Id stack = resolver_.Resolve(Artifact::kStack, object.stack);
    const model::Id klass = resolver_.Resolve(Artifact::kClass, object.klass);
    model::Id& value = objects_[klass];
    if (value == model::kNone)
      value = chunk_.constants().values.Add({declaration_, {klass, 0, model::kNone}});
    chunk_.Table(type_).AddRow({static_cast<uint64_t>(now), 0, thread, stack,
                                static_cast<uint64_t>(allocated), object.size,
                                static_cast<uint64_t>(now - allocated), kUnknown, value,
                                static_cast<uint64_t>(int64_t{INT32_MIN}), entry.weight});
  }

 private:
  OpenChunk& chunk_;
  Resolver& resolver_;
  const TickConverter& clock_;
  model::Id type_;
  model::Id declaration_;
  std::unordered_map<model::Id, model::Id> objects_;  // By class.
};

void AddArtifactsOfLiveObjects(const SharedMemory& memory, std::vector<ArtifactKey>& named) {
  std::unordered_set<ArtifactKey, ArtifactKey::Hash> keys;
  for (const wire::Heap heap : wire::kHeaps) {
    for (const Entry& entry : CopyEntries(FindLiveTable(memory.layout(), heap))) {
      keys.insert({{Artifact::kThread, entry.untrusted.thread},
                   {Artifact::kStack, entry.untrusted.stack},
                   {Artifact::kClass, entry.untrusted.klass}});
    }
  }
  named.insert(named.end(), keys.begin(), keys.end());
}

// Adds the objects that are older than `until`, dated then.
void WriteLiveObjects(const SharedMemory& memory, TickConverter& clock, model::Nanos until,
                      ChunkSeries& series) {
  std::vector<Entry> entries;
  wire::Ticks frozen_at = 0;
  for (const wire::Heap heap : wire::kHeaps) {
    const wire::LiveTable* const table = FindLiveTable(memory.layout(), heap);
    if (table == nullptr) continue;
    const std::vector<Entry> of_heap = CopyEntries(table);
    entries.insert(entries.end(), of_heap.begin(), of_heap.end());
    frozen_at = std::max<wire::Ticks>(frozen_at, table->frozen_at);
  }
  if (entries.empty()) return;
  clock.Update();
  // Readers know the rows of one reading by their common time.
  const model::Nanos now = frozen_at != 0 ? std::min(clock.ToTime(frozen_at), until) : until;
  std::erase_if(entries, [&](const Entry& entry) {
    return entry.state != LiveObject::kAlive || clock.ToTime(entry.untrusted.time) > now;
  });
  if (entries.empty()) return;
  Rows rows(series, clock);
  for (const Entry& entry : entries) rows.Add(entry, now);
  series.Gather(Phase::kWaiting);
}

class LiveObjects final : public Contributor, public std::enable_shared_from_this<LiveObjects> {
 public:
  explicit LiveObjects(std::shared_ptr<const SharedMemory> memory) : memory_(std::move(memory)) {}

  void ListArtifactsInUse(std::vector<ArtifactKey>& named) const override {
    AddArtifactsOfLiveObjects(*memory_, named);
  }

  void DescribeOngoing(ChunkSeries& series, TickConverter& clock, const Pass& pass) override {
    if (pass.phase == Phase::kReplaced) return;  // An exec frees everything.
    const bool ends = pass.phase == Phase::kEnd;
    WriteLiveObjects(*memory_, clock, ends ? pass.time : std::min(pass.time, pass.window_end),
                     series);
  }

  std::shared_ptr<Contributor> ForDumpOnlyChunk() override { return shared_from_this(); }

 private:
  const std::shared_ptr<const SharedMemory> memory_;
};

}  // namespace

std::shared_ptr<Contributor> MakeLiveObjects(const StreamContext& context) {
  return context.memory ? std::make_shared<LiveObjects>(context.memory) : nullptr;
}

}  // namespace tailfin::daemon
