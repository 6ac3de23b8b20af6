#include "agent/jvm/features/events/load_hook.hpp"

#include "agent/jvm/features/events/call_sites.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::jvm {
namespace {

template <HookedClasses kClasses>
void JNICALL OnClassFile(jvmtiEnv* jvmti, JNIEnv* /*jni*/, jclass redefined, jobject loader,
                         const char* /*name*/, jobject /*domain*/, jint size,
                         const unsigned char* bytes, jint* new_size, unsigned char** new_bytes) {
  if (loader == nullptr || (kClasses == HookedClasses::kLoadedOnes && redefined == nullptr)) return;
  const agent::ErrnoKept errno_kept;
  const std::string rewritten =
      AddEventHooks({reinterpret_cast<const char*>(bytes), static_cast<size_t>(size)});
  if (rewritten.empty() || jvmti->Allocate(std::ssize(rewritten), new_bytes) != JVMTI_ERROR_NONE) {
    return;
  }
  *new_size =
      static_cast<jint>(rewritten.copy(reinterpret_cast<char*>(*new_bytes), rewritten.size()));
}

}  // namespace

void SetLoadHook(jvmtiEnv* jvmti, HookedClasses classes) {
  jvmtiEventCallbacks callbacks{};
  callbacks.ClassFileLoadHook = classes == HookedClasses::kAll
                                    ? OnClassFile<HookedClasses::kAll>
                                    : OnClassFile<HookedClasses::kLoadedOnes>;
  jvmti->SetEventCallbacks(&callbacks, sizeof callbacks);
  jvmti->SetEventNotificationMode(JVMTI_ENABLE, JVMTI_EVENT_CLASS_FILE_LOAD_HOOK, nullptr);
}

}  // namespace tailfin::jvm
