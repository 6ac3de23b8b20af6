#include "agent/jvm/vm/identity_hashes.hpp"

#include <span>

#include "agent/jvm/vm/java_threads.hpp"
#include "agent/jvm/vm/jni_support.hpp"

namespace tailfin::jvm {

// The VM does not export where a thread keeps its generator, so one hash is drawn to find it. The
// four words of that xorshift generator then rotate by one, and the first gives the hash.
IdentityHashesKept::IdentityHashesKept(jvmtiEnv* jvmti, JNIEnv* jni) {
  constexpr uint32_t kHashBits = 0x7fffffff;
  const ThreadRecord* const thread = CurrentJavaThread();
  const Place size = FindVmTypeSize("JavaThread");
  if (thread == nullptr || size == kAbsent) return;
  const LocalFrame references(jni);
  jobject probe = jni->NewByteArray(0);
  jni->ExceptionClear();
  const std::span now(reinterpret_cast<uint32_t*>(thread->vm_thread), size / sizeof(uint32_t));
  const std::vector<uint32_t> before(now.begin(), now.end());
  jint hash = 0;
  if (probe == nullptr || jvmti->GetObjectHashCode(probe, &hash) != JVMTI_ERROR_NONE) return;
  for (size_t at = 0; at + saved_.size() <= now.size(); ++at) {
    if ((now[at] & kHashBits) == static_cast<uint32_t>(hash) && now[at + 1] == before[at + 2] &&
        now[at + 2] == before[at + 3] && now[at + 3] == before[at]) {
      state_ = &now[at];
      std::copy_n(&before[at], saved_.size(), saved_.begin());
      return;
    }
  }
}

IdentityHashesKept::~IdentityHashesKept() {
  if (state_ != nullptr) std::ranges::copy(saved_, state_);
}

}  // namespace tailfin::jvm
