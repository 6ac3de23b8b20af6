#include "agent/jvm/vm/stack_chunk.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "agent/jvm/vm/fault_guard.hpp"
#include "agent/jvm/vm/vm_flags.hpp"
#include "agent/jvm/vm/vm_unsafe.hpp"

namespace tailfin::jvm {
namespace {

struct Field {
  std::string_view holder;
  const char* name;
  std::atomic<Address> offset{0};  // Its one store pairs with the loads of IsReady.
};

constexpr std::string_view kChunkClass = "jdk/internal/vm/StackChunk";
enum FieldIndex : size_t { kContinuation, kTail, kParent, kTop, kBottom };
constinit std::array<Field, 5> fields{{{"java/lang/Thread", "cont"},
                                       {"jdk/internal/vm/Continuation", "tail"},
                                       {kChunkClass, "parent"},
                                       {kChunkClass, "sp"},
                                       {kChunkClass, "bottom"}}};

// Stored before the fields of the chunk class.
Address frames_offset;
bool references_are_compressed;

bool IsReady() {
  return std::ranges::all_of(fields, [](const Field& field) { return field.offset != 0; });
}

Address Follow(Address object, FieldIndex field) {
  const Address place = object + fields[field].offset;
  if (object == 0 || !MayRead(place)) return 0;
  if (!references_are_compressed) return Load(place);
  const Address compressed = Load<uint32_t>(place);
  return compressed != 0 ? Load(vm.heap.base) + (compressed << Load<int>(vm.heap.shift)) : 0;
}

Address WordNamedBy(Address chunk, FieldIndex field) {
  const Address place = chunk + fields[field].offset;
  return MayRead(place) ? chunk + frames_offset + Load<uint32_t>(place) * sizeof(Address) : 0;
}

bool CanFollowReferences() {
  return vm.version >= 21 && vm.heap.base != kAbsent && vm.heap.shift != kAbsent &&
         vm.heap.thread_object != kAbsent && vm.heap.instance_bytes != kAbsent &&
         !IsVmFlagOn("UseZGC") && !IsVmFlagOn("UseShenandoahGC");
}

}  // namespace

void NoteBootClass(JNIEnv* jni, jclass mirror, VmClass klass) {
  if (std::ranges::count(fields, klass.name(), &Field::holder) == 0 || !CanFollowReferences()) {
    return;
  }
  if (klass.name() == kChunkClass) {
    frames_offset =
        Load<uint32_t>(klass.address() + vm.heap.instance_bytes) & ~(sizeof(Address) - 1);
    references_are_compressed = IsVmFlagOn("UseCompressedOops");
  }
  for (Field& field : fields) {
    if (field.holder == klass.name()) field.offset = FindFieldOffset(jni, mirror, field.name);
  }
}

StackChunk StackChunk::Of(Address thread) {
  const Address handle = IsReady() ? Load(thread + vm.heap.thread_object) : 0;
  if (handle == 0 || !MayRead(handle)) return StackChunk(0);
  return StackChunk(Follow(Follow(Load(handle), kContinuation), kTail));
}

StackChunk StackChunk::parent() const { return StackChunk(Follow(object_, kParent)); }
Address StackChunk::top() const { return WordNamedBy(object_, kTop); }
Address StackChunk::bottom() const { return WordNamedBy(object_, kBottom); }

}  // namespace tailfin::jvm
