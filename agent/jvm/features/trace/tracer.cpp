#include "agent/jvm/features/trace/tracer.hpp"

#include <functional>
#include <mutex>

#include "agent/core/agent.hpp"
#include "agent/core/calls.hpp"
#include "agent/jvm/features/trace/context.hpp"
#include "agent/jvm/features/trace/hooks.hpp"
#include "agent/jvm/instrument/classfile/call_probes.hpp"
#include "agent/jvm/instrument/transformer.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/metadata.hpp"
#include "agent/jvm/vm/worker.hpp"

namespace tailfin::jvm {
namespace {

class CallTransformer final : public Transformer {
 public:
  CallTransformer() : Transformer("traced") {}

 private:
  bool DefineHooks(jvmtiEnv* jvmti, JNIEnv* jni) override { return DefineHookClass(jvmti, jni); }

  classfile::Problem AddProbes(classfile::ClassFile& file, classfile::Method& method,
                               const Selection& selection) override {
    const agent::TracedMethod* const traced = agent::DefineTracedMethod(
        {settings::Language::kJava, file.name(), method.name}, method.descriptor, method.modifiers);
    if (traced == nullptr) return "a process can trace no more than 1,048,576 methods";
    const Selection::Probe probe = selection.ProbeOf(file.name(), method.name);
    const classfile::CallProbes probes{kHookClass, static_cast<jint>(traced->number),
                                       probe == Selection::Probe::kTimerWithValues};
    return probe == Selection::Probe::kCounter ? classfile::AddCountProbe(file, method, probes)
                                               : classfile::AddCallProbes(file, method, probes);
  }
};

struct State {
  std::mutex mutex;                   // Guards `wanted`.
  std::shared_ptr<Selection> wanted;  // Null until a probe is first asked for.
  // Join stores it and then reads `wanted`; Want does the reverse, so one sees the other.
  std::atomic<JavaVM*> java{nullptr};
  std::mutex transforming;
  CallTransformer transformer;
};

// The state is made as the library loads, and again in a forked child, which has no JVM.
constinit State* state = nullptr;

// False if there is nothing to do.
bool ApplyWanted(JNIEnv* jni) {
  const std::lock_guard transforming(state->transforming);
  std::unique_lock lock(state->mutex);
  const std::shared_ptr<Selection> wanted = state->wanted;
  lock.unlock();
  if (wanted == nullptr) return false;
  Transformer& transformer = state->transformer;
  if (transformer.is_started() ||
      (!wanted->empty() && transformer.Start(NewEnvironment(state->java), jni))) {
    transformer.Transform(jni, wanted);
  }
  return true;
}

void ApplyRequest(JNIEnv* jni) {
  if (ApplyWanted(jni)) state->transformer.WarnOfUnmatched(jni, kAppliesLater);
}

constinit Job apply_request(ApplyRequest);

class Tracer final : public Feature {
 public:
  void OnLoad() override { state = new State; }
  void Join(JavaVM* java, JNIEnv* jni) override {
    if (!HasWorker()) return;
    state->java = java;
    if (ApplyWanted(jni)) state->transformer.WarnAtExit(java);
  }

  void OnClassPrepared(jvmtiEnv* jvmti, JNIEnv* jni, jclass mirror, const VmClass& klass) override {
    if (klass.name() == kContextClass) ConnectContextClass(jvmti, jni, mirror);
  }

  void Configure(const settings::Settings& settings) override {
    settings::Settings timed = settings;
    std::erase_if(timed.triggers, std::mem_fn(&settings::Trigger::CountsCalls));
    Want(std::make_shared<Selection>(settings::ProbePatterns(settings, settings::Language::kJava),
                                     settings::ProbePatterns(timed, settings::Language::kJava),
                                     settings.values));
  }
  void Stop() override { Want(std::make_shared<Selection>()); }

  void Tick() override {
    if (state->java == nullptr) return;
    for (const std::string& warning : state->transformer.TakeWarnings()) agent::Notify(warning);
  }

  void ForgetParent() override { state = new State; }

 private:
  void Want(std::shared_ptr<Selection> selection) {
    std::unique_lock lock(state->mutex);
    if (selection->empty() && (state->wanted == nullptr || state->wanted->empty())) return;
    state->wanted = std::move(selection);
    lock.unlock();
    if (state->java != nullptr) AwaitTransformation(apply_request);
    Tick();
  }
};

constinit Tracer tracer;

}  // namespace

Feature& JavaTracer() { return tracer; }

}  // namespace tailfin::jvm
