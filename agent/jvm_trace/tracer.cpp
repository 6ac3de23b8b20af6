#include "agent/jvm_trace/tracer.hpp"

#include <mutex>

#include "agent/core/agent.hpp"
#include "agent/jvm/worker.hpp"
#include "agent/jvm_trace/transformer.hpp"

namespace tailfin::jvm {
namespace {

// Less than the daemon waits for an answer.
constexpr int kPatienceSeconds = 25;

struct State {
  std::mutex mutex;                   // Guards `wanted`.
  std::shared_ptr<Selection> wanted;  // Null until a probe is first asked for.
  // StartTracer stores it and then reads `wanted`; Want does the reverse, so one sees the other.
  std::atomic<JavaVM*> java{nullptr};
  std::mutex transforming;
};

// Made before the agent starts, and again in a forked child, which has no JVM.
constinit State* state = nullptr;

// False if there is nothing to do.
bool ApplyWanted(JNIEnv* jni) {
  const std::lock_guard transforming(state->transforming);
  std::unique_lock lock(state->mutex);
  std::shared_ptr<Selection> wanted = state->wanted;
  lock.unlock();
  if (wanted == nullptr) return false;
  Transform(state->java, jni, std::move(wanted));
  return true;
}

void ApplyRequest(JNIEnv* jni) {
  if (ApplyWanted(jni)) WarnOfUnmatched(jni, ", but will apply to classes that load later");
}

constinit Job apply_request(ApplyRequest);

// The process may be gone before the link thread next runs.
void JNICALL OnVmDeath(jvmtiEnv* /*jvmti*/, JNIEnv* jni) {
  if (state->java == nullptr) return;
  WarnOfUnmatched(jni, "");
  for (const std::string& warning : TakeWarnings()) agent::RecordNotice(warning);
}

// At launch the application's classes are yet to load, so a pattern is judged at the end.
void WarnAtExit(JavaVM* java) {
  void* untyped = nullptr;
  if (java->GetEnv(&untyped, JVMTI_VERSION_1_2) != JNI_OK) return;
  auto* const jvmti = static_cast<jvmtiEnv*>(untyped);
  jvmtiEventCallbacks callbacks{};
  callbacks.VMDeath = OnVmDeath;
  jvmti->SetEventCallbacks(&callbacks, sizeof callbacks);
  jvmti->SetEventNotificationMode(JVMTI_ENABLE, JVMTI_EVENT_VM_DEATH, nullptr);
}

class Tracer final : public agent::Component {
 public:
  void Configure(const wire::Settings& settings) override {
    Want(std::make_shared<Selection>(settings));
  }
  void Stop() override { Want(std::make_shared<Selection>()); }

  void Tick() override {
    if (state->java == nullptr) return;
    for (const std::string& warning : TakeWarnings()) agent::Notify(warning);
  }

  void ForgetParent() override { state = new State; }

 private:
  void Want(std::shared_ptr<Selection> selection) {
    std::unique_lock lock(state->mutex);
    if (selection->empty() && (state->wanted == nullptr || state->wanted->empty())) return;
    state->wanted = std::move(selection);
    lock.unlock();
    if (state->java != nullptr && !apply_request.RunAndWait(kPatienceSeconds)) {
      agent::Notify("the JVM is still changing its classes; the change applies once it has");
    }
    Tick();
  }
};

constinit Tracer tracer;

[[gnu::constructor(200)]] void AddTracer() {
  state = new State;
  agent::AddComponent(tracer);
}

}  // namespace

void StartTracer(JNIEnv* jni) {
  JavaVM* java = nullptr;
  if (jni->GetJavaVM(&java) != JNI_OK || !HasWorker()) return;
  state->java = java;
  if (ApplyWanted(jni)) WarnAtExit(java);
}

}  // namespace tailfin::jvm
