#include "agent/jvm/features/runtime/heap_gauge.hpp"

#include "agent/jvm/vm/vm_flags.hpp"

namespace tailfin::jvm {
namespace {

// The address of the first of these fields that exists; 0 if none does or there is no object.
template <class... Names>
Address FieldOf(Address object, Names... names) {
  for (const char* name : {names...}) {
    const Place place = FindVmField(name);
    if (object != 0 && place != kAbsent) return object + place;
  }
  return 0;
}

Address Follow(Address field) { return field != 0 ? Load(field) : 0; }

Address StaticPointer(const char* name) {
  const Place place = FindVmField(name);
  return place != kAbsent ? Load(place) : 0;
}

}  // namespace

HeapGauge::HeapGauge()
    : used_(PerfCounter::FindAll("sun.gc.generation.*.space.*.used")),
      committed_{PerfCounter::Find("sun.gc.generation.0.capacity"),
                 PerfCounter::Find("sun.gc.generation.1.capacity")},
      eden_used_(PerfCounter::Find("sun.gc.generation.0.space.0.used")),
      counts_eden_as_it_fills_(IsVmFlagOn("UseG1GC")) {
  if (IsVmFlagOn("UseParallelGC")) {
    const Address young = StaticPointer("ParallelScavengeHeap::_young_gen");
    const Address eden = Follow(FieldOf(young, "PSYoungGen::_eden_space"));
    eden_bottom_ = FieldOf(eden, "MutableSpace::_bottom", "ImmutableSpace::_bottom");
    eden_top_ = FieldOf(eden, "MutableSpace::_top");
  } else if (IsVmFlagOn("UseSerialGC")) {
    const Address heap = StaticPointer("Universe::_collectedHeap");
    const Address young = Follow(FieldOf(
        heap, "SerialHeap::_young_gen", "GenCollectedHeap::_young_gen", "GenCollectedHeap::_gens"));
    const Address eden = Follow(FieldOf(young, "DefNewGeneration::_eden_space"));
    eden_bottom_ = FieldOf(eden, "ContiguousSpace::_bottom", "Space::_bottom");
    eden_top_ = FieldOf(eden, "ContiguousSpace::_top");
  }
}

int64_t HeapGauge::Committed() const { return Sum(committed_); }

std::optional<int64_t> HeapGauge::UsedBeforePause() const {
  if (used_.empty()) return std::nullopt;
  if (counts_eden_as_it_fills_) return Sum(used_);
  if (eden_bottom_ == 0 || eden_top_ == 0) return std::nullopt;
  return Sum(used_) - eden_used_.Number() + Load<int64_t>(eden_top_) - Load<int64_t>(eden_bottom_);
}

std::optional<int64_t> HeapGauge::UsedAfterPause() const {
  return used_.empty() ? std::nullopt : std::optional(Sum(used_));
}

}  // namespace tailfin::jvm
