#include "agent/jvm/features/heap/weak_object.hpp"

#include <algorithm>

#include "agent/jvm/vm/vm_flags.hpp"

namespace tailfin::jvm {
namespace {

// A reference has a tag in its low bits.
Address Follow(jobject reference) {
  const Address slot = reinterpret_cast<Address>(reference) & ~Address{7};
  return __atomic_load_n(reinterpret_cast<Address*>(slot), __ATOMIC_RELAXED);
}

bool HasKnownRegions() {
  const auto& [heap, manager, table, biased_base, shift, type, tag] = vm.g1;
  // The releases between these two keep the manager behind a pointer.
  return (vm.version == 11 || vm.version >= 17) && IsVmFlagOn("UseG1GC") &&
         std::min({heap, manager, table, biased_base, shift, type, tag}) != kAbsent;
}

Address RegionTable() { return Load(vm.g1.heap) + vm.g1.manager + vm.g1.table; }

uint32_t RegionShift() { return Load<uint32_t>(RegionTable() + vm.g1.shift); }

bool StartsHumongous(Address object) {
  constexpr uint32_t kHumongous = 4, kContinues = 1;
  const Address regions = Load(RegionTable() + vm.g1.biased_base);
  const Address region = Load(regions + (object >> RegionShift()) * sizeof(Address));
  return (Load<uint32_t>(region + vm.g1.type + vm.g1.tag) & (kHumongous | kContinues)) ==
         kHumongous;
}

}  // namespace

WeakObject::WeakObject(JNIEnv* jni, jobject local_reference, uint64_t size) {
  static const bool has_regions = HasKnownRegions();
  if (has_regions && 2 * size >= uint64_t{1} << RegionShift() &&
      StartsHumongous(Follow(local_reference))) {
    humongous_address_ = Follow(local_reference);
  } else {
    reference_ = jni->NewWeakGlobalRef(local_reference);
  }
}

void WeakObject::Release(JNIEnv* jni) const {
  if (reference_ != nullptr) jni->DeleteWeakGlobalRef(reference_);
}

Address WeakObject::address() const {
  if (is_humongous()) return StartsHumongous(humongous_address_) ? humongous_address_ : 0;
  constexpr Address kLowestObject = 1 << 16;  // ZGC colours even a null.
  const Address address = Follow(reference_);
  return address >= kLowestObject ? address : 0;
}

}  // namespace tailfin::jvm
