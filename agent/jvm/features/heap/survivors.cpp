#include "agent/jvm/features/heap/survivors.hpp"

#include <mutex>
#include <utility>
#include <vector>

#include "agent/core/allocations.hpp"
#include "agent/jvm/vm/perf_counters.hpp"
#include "agent/jvm/vm/vm_flags.hpp"

namespace tailfin::jvm {
namespace {

using wire::LiveObject;

struct Watched {
  WeakObject reference;  // It stays after the object's death, until the place is reused.
  Address first_address = 0;
  LiveObject::State state = LiveObject::kFree;
};

// For a JVM whose log cannot be read. A concurrent cycle shows itself by the objects that it frees,
// but a program that does nothing but leak has none. There the pauses are counted instead.
class QuietCycles {
 public:
  // Gives a time since which a whole cycle has freed nothing, or 0.
  wire::Ticks NotePause(wire::Ticks now, bool has_freed) {
    if (has_freed) pauses_.fill(0);
    const int64_t major = major_pauses_.Number();
    // ZGC's minor cycles leave watched objects alone.
    if (is_zgc_ && std::exchange(major_pauses_before_, major) == major) return 0;
    return std::exchange(pauses_[next_++ % pauses_.size()], now);
  }

 private:
  const bool is_zgc_ = IsVmFlagOn("UseZGC");
  const PerfCounter major_pauses_ = PerfCounter::Find("sun.gc.collector.2.invocations");
  int64_t major_pauses_before_ = 0;
  std::array<wire::Ticks, 16> pauses_{};  // Those of two of the longest cycles.
  size_t next_ = 0;
};

struct Watch {
  std::vector<Watched> objects;  // In the order of the table's entries.
  std::vector<uint32_t> free_places;
  bool collects_concurrently = IsVmFlagOn("UseZGC") || IsVmFlagOn("UseShenandoahGC");
  std::array<wire::Ticks, 2> earlier_pauses{};
  QuietCycles quiet_cycles;
};

constinit agent::LiveTableHandle live_table{wire::Heap::kJava};
// No JNI call is made under it, so its holder never waits for the pause that wants it.
constinit std::mutex mutex;
Watch* watch;

struct Swept {
  wire::Ticks newest_dead;
  bool has_touched_young;
};

// Frees the places of dead objects.
Swept Sweep(wire::LiveTable& table) {
  wire::Ticks newest_dead = 0;
  bool has_touched_young = false;
  for (uint32_t place = 0; place < watch->objects.size(); ++place) {
    Watched& object = watch->objects[place];
    if (object.state == LiveObject::kFree) continue;
    const Address address = object.reference.address();
    has_touched_young |= object.state == LiveObject::kYoung && address != object.first_address &&
                         !object.reference.is_humongous();
    if (address != 0) continue;
    newest_dead = std::max(newest_dead, table.entries[place].object.time);
    table.entries[place].Become(object.state = LiveObject::kFree);
    watch->free_places.push_back(place);
  }
  return {newest_dead, has_touched_young};
}

// Gives a time such that the collector has examined every object allocated before it. Not every
// pause does so: G1 has two in a row that leave young objects alone, and the concurrent collectors
// spare whatever is allocated during a cycle.
wire::Ticks ExaminedUntil(Swept swept, wire::Ticks now) {
  const auto [newest_dead, has_touched_young] = swept;
  if (watch->collects_concurrently) {
    return std::max(newest_dead, watch->quiet_cycles.NotePause(now, newest_dead != 0));
  }
  auto& [last, last_but_one] = watch->earlier_pauses;
  const wire::Ticks three_pauses_ago = std::exchange(last_but_one, std::exchange(last, now));
  return has_touched_young ? now : std::max(newest_dead, three_pauses_ago);
}

void ListOlderThan(wire::Ticks time, wire::LiveTable& table) {
  for (size_t place = 0; place < watch->objects.size(); ++place) {
    LiveObject::State& state = watch->objects[place].state;
    if (state == LiveObject::kYoung && table.entries[place].object.time < time) {
      table.entries[place].Become(state = LiveObject::kAlive);
    }
  }
}

}  // namespace

void StartWatchingObjects() {
  auto* const fresh = new Watch;
  // Reserving now means that nothing is allocated in a pause.
  fresh->free_places.reserve(wire::LiveTable::kCapacity);
  const std::lock_guard lock(mutex);
  watch = fresh;
  live_table.Open();
}

void StopWatchingObjects(JNIEnv* jni, bool forgets) {
  std::unique_lock lock(mutex);
  if (forgets) live_table.Open();
  live_table.Freeze();
  const Watch* const old = std::exchange(watch, nullptr);
  lock.unlock();
  for (const Watched& object : old->objects) object.reference.Release(jni);
  delete old;
}

void FreezeSurvivors() { live_table.Freeze(); }

WeakObject WatchObject(WeakObject reference, const wire::SampledObject& object, uint64_t weight) {
  const std::lock_guard lock(mutex);
  wire::LiveTable* const table = live_table.get();
  if (table == nullptr) return reference;
  size_t place = watch->objects.size();
  if (!watch->free_places.empty()) {
    place = watch->free_places.back();
    watch->free_places.pop_back();
  } else if (place < wire::LiveTable::kCapacity) {
    watch->objects.emplace_back();
    table->used = place + 1;
  } else {
    place = agent::DrawBelow(place);
    LiveObject& resident = table->entries[place];
    if (!agent::TakesPlaceOf(weight, resident)) return resident.weight += weight, reference;
    weight += resident.weight;
  }
  table->entries[place].Fill(LiveObject::kYoung, object, weight);
  const Watched newcomer{reference, reference.address(), LiveObject::kYoung};
  return std::exchange(watch->objects[place], newcomer).reference;
}

void FindSurvivors() {
  const std::lock_guard lock(mutex);
  wire::LiveTable* const table = live_table.get();
  if (table == nullptr) return;
  ListOlderThan(ExaminedUntil(Sweep(*table), wire::ReadTicks(agent::Stream::Clock())), *table);
}

void FindSurvivorsOfCycle(wire::Ticks began) {
  const std::lock_guard lock(mutex);
  wire::LiveTable* const table = live_table.get();
  if (table != nullptr) ListOlderThan(std::max(began, Sweep(*table).newest_dead), *table);
}

}  // namespace tailfin::jvm
