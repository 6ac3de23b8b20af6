#include "agent/jvm/vm/thread_objects.hpp"

#include "agent/jvm/vm/fault_guard.hpp"
#include "agent/jvm/vm/java_threads.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/vm_flags.hpp"
#include "agent/jvm/vm/vm_unsafe.hpp"

namespace tailfin::jvm {
namespace {

// Written once, before `reads_objects` is set.
struct {
  Address thread_id, thread_name, string_value, string_coder, array_length, array_bytes;
  bool is_compressed;
  bool leaves_forwarding;  // Shenandoah leaves the new address in the old copy's header.
  Address compression_base;
  int compression_shift;
  // ZGC's variables: the bits that mark a pointer as out of date, and, if it has generations, how
  // far a good one is shifted. 0 for the other collectors.
  Address bad_mask, load_shift;
} object_layout;

constinit std::atomic<bool> reads_objects{false};  // Its store releases the layout to ReadThread.
// Odd during a pause. The VM's thread raises it before anything moves, and ReadThread loads it
// before and after its reads.
constinit std::atomic<uint64_t> pause_count{0};

template <class T>
T LoadIfReadable(Address address) {
  return MayRead(address & ~(sizeof(Address) - 1)) ? Load<T>(address) : 0;
}

// These three give 0 for null, and for a pointer that cannot be followed.
Address CurrentAddressOf(Address pointer) {
  if (object_layout.bad_mask != 0) {
    if ((pointer & Load(object_layout.bad_mask)) != 0) return 0;
    return object_layout.load_shift != 0 ? pointer >> Load(object_layout.load_shift) : pointer;
  }
  if (pointer == 0 || !object_layout.leaves_forwarding) return pointer;
  constexpr Address kForwarded = 3;
  const auto header = LoadIfReadable<Address>(pointer);
  return (header & kForwarded) == kForwarded ? header & ~kForwarded : pointer;
}

Address ObjectInField(Address object, Address offset) {
  if (object == 0) return 0;
  if (!object_layout.is_compressed) {
    return CurrentAddressOf(LoadIfReadable<Address>(object + offset));
  }
  const Address compressed = LoadIfReadable<uint32_t>(object + offset);
  if (compressed == 0) return 0;
  return CurrentAddressOf(object_layout.compression_base +
                          (compressed << object_layout.compression_shift));
}

// From JDK 16 on, a JavaThread refers to its objects through handles.
Address ObjectOfThread(Address field) {
  const Address word = Load(field);
  return CurrentAddressOf(vm.version >= 16 && word != 0 ? Load(word) : word);
}

// As JNI would give it: in modified UTF-8.
void AppendCharacter(char16_t character, agent::JavaThread& thread) {
  const auto append = [&](int byte) {
    if (thread.name_size < sizeof thread.name) {
      thread.name[thread.name_size++] = static_cast<char>(byte);
    }
  };
  if (character != 0 && character < 0x80) return append(character);
  if (character < 0x800) {
    append(0xC0 | character >> 6);
  } else {
    append(0xE0 | character >> 12);
    append(0x80 | (character >> 6 & 0x3F));
  }
  append(0x80 | (character & 0x3F));
}

bool ReadName(Address object, agent::JavaThread& thread) {
  const Address text = ObjectInField(object, object_layout.thread_name);
  const Address array = ObjectInField(text, object_layout.string_value);
  if (array == 0) return false;
  const size_t width = LoadIfReadable<uint8_t>(text + object_layout.string_coder) == 0 ? 1 : 2;
  const size_t size = std::min<size_t>(LoadIfReadable<uint32_t>(array + object_layout.array_length),
                                       width * sizeof thread.name);
  const Address bytes = array + object_layout.array_bytes;
  if (size != 0 && !MayRead((bytes + size - 1) & ~(sizeof(Address) - 1))) return false;
  for (Address at = bytes; at < bytes + size; at += width) {
    AppendCharacter(width == 1 ? Load<uint8_t>(at) : Load<char16_t>(at), thread);
  }
  return true;
}

bool ReadThread(Address field, uint64_t skipped_id, agent::JavaThread& thread) {
  thread.id = thread.name_size = 0;
  const uint64_t pauses = pause_count;
  if (pauses % 2 != 0) return false;
  bool has_name = false;
  Guarded([&] {
    const Address object = ObjectOfThread(field);
    if (object == 0) return;
    thread.id = LoadIfReadable<uint64_t>(object + object_layout.thread_id);
    has_name = thread.id != skipped_id && ReadName(object, thread);
  });
  if (pause_count == pauses) return has_name;
  thread.id = 0;
  return false;
}

// The address of one of ZGC's variables, which it exports through a table of pointers.
Address FindZgcVariable(const std::string& table, const char* variable) {
  const Place instance = FindVmField((table + "::_instance_p").c_str());
  const Place field = FindVmField((table + "::" + variable).c_str());
  return instance != kAbsent && field != kAbsent ? Load(Load(instance) + field) : 0;
}

bool FindZgcVariables() {
  if (vm.version > 23 || IsVmFlagOn("ZGenerational")) {
    object_layout.bad_mask = FindZgcVariable("ZGlobalsForVMStructs", "_ZPointerLoadBadMask");
    object_layout.load_shift = FindZgcVariable("ZGlobalsForVMStructs", "_ZPointerLoadShift");
    return object_layout.bad_mask != 0 && object_layout.load_shift != 0;
  }
  object_layout.bad_mask = vm.version >= 21
                               ? FindZgcVariable("XGlobalsForVMStructs", "_XAddressBadMask")
                               : FindZgcVariable("ZGlobalsForVMStructs", "_ZAddressBadMask");
  return object_layout.bad_mask != 0;
}

bool FindObjectLayout(JNIEnv* jni) {
  if (vm.version < 11 || vm.heap.thread_object == kAbsent || vm.heap.base == kAbsent ||
      vm.heap.shift == kAbsent) {
    return false;
  }
  jclass thread = jni->FindClass("java/lang/Thread");
  jclass string = thread != nullptr ? jni->FindClass("java/lang/String") : nullptr;
  if (string == nullptr) return jni->ExceptionClear(), false;
  auto& layout = object_layout;
  layout.thread_id = FindFieldOffset(jni, thread, "tid");
  layout.thread_name = FindFieldOffset(jni, thread, "name");
  layout.string_value = FindFieldOffset(jni, string, "value");
  layout.string_coder = FindFieldOffset(jni, string, "coder");
  layout.array_length = IsVmFlagOn("UseCompactObjectHeaders")      ? 8
                        : IsVmFlagOn("UseCompressedClassPointers") ? 12
                                                                   : 16;
  // Before JDK 23 the elements begin at a whole word.
  const Address header_end = layout.array_length + sizeof(int32_t);
  layout.array_bytes = vm.version >= 23 ? header_end : wire::RoundUpToWord(header_end);
  layout.is_compressed = IsVmFlagOn("UseCompressedOops");
  layout.leaves_forwarding = IsVmFlagOn("UseShenandoahGC");
  layout.compression_base = Load(vm.heap.base);
  layout.compression_shift = Load<int>(vm.heap.shift);
  return layout.thread_id != 0 && layout.thread_name != 0 && layout.string_value != 0 &&
         layout.string_coder != 0 && (!IsVmFlagOn("UseZGC") || FindZgcVariables());
}

}  // namespace

void JNICALL OnObjectsMayMove(jvmtiEnv* /*jvmti*/) { pause_count |= 1; }
void JNICALL OnObjectsHaveMoved(jvmtiEnv* /*jvmti*/) { pause_count = (pause_count | 1) + 1; }

// The layout is trusted only once it has given the calling thread's name as JNI does. A pause can
// spoil a try.
void StartReadingThreadObjects(jvmtiEnv* jvmti, JNIEnv* jni) {
  constexpr int kTries = 8;
  const LocalFrame references(jni);
  if (!FindObjectLayout(jni)) return;
  for (int tries = 0; tries < kTries && !reads_objects; ++tries) {
    jthread self = nullptr;
    if (jvmti->GetCurrentThread(&self) != JVMTI_ERROR_NONE || self == nullptr) return;
    const Address vm_thread = VmThreadOf(jni, self);
    const std::string name = JavaNameOf(jni, self);
    agent::JavaThread read;
    reads_objects = vm_thread != 0 && ReadThread(vm_thread + vm.heap.thread_object, 0, read) &&
                    name == std::string_view(read.name, read.name_size);
  }
}

Address FollowField(Address object, Address offset) {
  return reads_objects ? ObjectInField(object, offset) : 0;
}

Address ObjectOfPlatformThread(Address vm_thread) {
  return reads_objects ? ObjectOfThread(vm_thread + vm.heap.thread_object) : 0;
}

bool ReadPlatformThread(Address vm_thread, agent::JavaThread& thread) {
  return reads_objects && ReadThread(vm_thread + vm.heap.thread_object, 0, thread);
}

bool ReadMountedThread(Address vm_thread, uint64_t carrier_id, agent::JavaThread& thread) {
  return reads_objects && ReadThread(vm_thread + vm.thread.mounted_thread, carrier_id, thread);
}

}  // namespace tailfin::jvm
