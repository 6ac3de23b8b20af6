#include "agent/jvm/vm/stack_chunk.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "agent/jvm/vm/fault_guard.hpp"
#include "agent/jvm/vm/thread_objects.hpp"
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

bool IsReady() {
  return std::ranges::all_of(fields, [](const Field& field) { return field.offset != 0; });
}

Address Follow(Address object, FieldIndex field) {
  return FollowField(object, fields[field].offset);
}

Address WordNamedBy(Address chunk, FieldIndex field) {
  const Address place = chunk + fields[field].offset;
  return MayRead(place) ? chunk + frames_offset + Load<uint32_t>(place) * sizeof(Address) : 0;
}

hotspot::StackChunk ReadChunk(Address object) {
  if (object == 0) return {};
  return {object, WordNamedBy(object, kTop), WordNamedBy(object, kBottom)};
}

bool HasStackChunks() { return vm.version >= 21 && vm.heap.instance_bytes != kAbsent; }

}  // namespace

void NoteBootClass(JNIEnv* jni, jclass mirror, VmClass klass) {
  if (std::ranges::count(fields, klass.name(), &Field::holder) == 0 || !HasStackChunks()) {
    return;
  }
  if (klass.name() == kChunkClass) {
    frames_offset =
        Load<uint32_t>(klass.address() + vm.heap.instance_bytes) & ~(sizeof(Address) - 1);
  }
  for (Field& field : fields) {
    if (field.holder == klass.name()) field.offset = FindFieldOffset(jni, mirror, field.name);
  }
}

hotspot::StackChunk FindNewestChunk(Address thread) {
  const Address object = IsReady() ? ObjectOfPlatformThread(thread) : 0;
  return ReadChunk(Follow(Follow(object, kContinuation), kTail));
}

hotspot::StackChunk FindOlderChunk(const hotspot::StackChunk& chunk) {
  return ReadChunk(Follow(chunk.object, kParent));
}

}  // namespace tailfin::jvm
