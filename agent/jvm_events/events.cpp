#include "agent/jvm_events/events.hpp"

#include <mutex>

#include "agent/core/agent.hpp"
#include "agent/jvm/class_table.hpp"
#include "agent/jvm/jni_support.hpp"
#include "agent/jvm/jvm_agent.hpp"
#include "agent/jvm/vm_flags.hpp"
#include "agent/jvm/worker.hpp"
#include "agent/jvm_events/call_sites.hpp"
#include "agent/jvm_events/load_hook.hpp"
#include "agent/jvm_events/natives.hpp"
#include "agent/jvm_events/older_classes.hpp"
#include "format/wire/pattern.hpp"

namespace tailfin::jvm {
namespace {

struct State {
  // Join stores `java` and then reads the other two; Configure does the reverse, so one sees the
  // other.
  std::atomic<JavaVM*> java{nullptr};
  std::atomic<bool> is_wanted{true};
  std::atomic<bool> is_recording{false};
  std::atomic<const char*> obstacle{nullptr};  // Why this JVM gets no hooks, until that is told.
  std::atomic<bool> has_event_classes{false};

  std::mutex switching;  // Guards the next two. No thread of the application waits for it.
  jvmtiEnv* jvmti = nullptr;
  bool is_hooking = false;

  OlderClasses older_classes;
};

// Made before the agent starts, and again in a forked child, which has no JVM.
constinit State* state = nullptr;

// The JVM would leave the agent's classes and all rewritten ones out, and print a warning for each.
bool IsArchivingClasses() {
  const char* const mode = VmFlagText("AOTMode");
  return VmFlagText("ArchiveClassesAtExit") != nullptr || VmFlagText("AOTCacheOutput") != nullptr ||
         VmFlagText("DumpLoadedClassList") != nullptr || IsVmFlagOn("RecordDynamicDumpInfo") ||
         (mode != nullptr && std::string_view(mode) == "record");
}

const char* FindObstacle(JNIEnv* jni) {
  constexpr const char* kTooOld = "they need JDK 11.0.5 or later";
  if (vm.version < 11) return kTooOld;
  if (vm.version == 11 && jni->FindClass("jdk/internal/event/Event") == nullptr) {
    return jni->ExceptionClear(), kTooOld;
  }
  return IsArchivingClasses() ? "this JVM is preparing a class archive" : nullptr;
}

void TellObstacle() {
  if (!state->has_event_classes || !state->is_recording || !state->is_wanted) return;
  if (const char* const obstacle = state->obstacle.exchange(nullptr)) {
    NoticeOfEvents(std::string("the application's JFR events are not recorded: ") + obstacle);
  }
}

// This environment has no capability, so the JVM compiles as it would without it.
void SwitchLoadHook(JNIEnv* jni, bool may_have_missed_classes) {
  const std::lock_guard lock(state->switching);
  const bool is_wanted = state->is_wanted;
  if (is_wanted == state->is_hooking) return;
  if (state->jvmti == nullptr) {
    jvmtiEnv* const jvmti = NewEnvironment(state->java);
    if (jvmti == nullptr || !DefineEventHooks(jvmti, jni)) {
      state->obstacle = "the JVM refuses the agent's classes";
      return;
    }
    state->jvmti = jvmti;
  }
  state->is_hooking = is_wanted;
  if (is_wanted) {
    SetLoadHook(state->jvmti, HookedClasses::kAll);
    if (may_have_missed_classes) state->older_classes.NoteUnhookedClasses();
  } else {
    state->jvmti->SetEventNotificationMode(JVMTI_DISABLE, JVMTI_EVENT_CLASS_FILE_LOAD_HOOK,
                                           nullptr);
  }
}

void CatchUp(JNIEnv* jni) {
  SwitchLoadHook(jni, true);
  if (state->is_wanted) state->older_classes.Work(state->java, jni);
}

constinit Job catch_up(CatchUp);

void CatchUpIfBehind() {
  TellObstacle();
  if (state->java != nullptr && state->is_recording && state->is_wanted &&
      state->older_classes.HasWork()) {
    catch_up.Post();
  }
}

void Join(JavaVM* java, JNIEnv* jni) {
  state->obstacle = FindObstacle(jni);
  if (state->obstacle == nullptr) {
    state->java = java;
    SwitchLoadHook(jni, HasApplicationClasses());
  }
  CatchUpIfBehind();
}

class Recorder final : public agent::Component {
 public:
  void Configure(const wire::Settings& settings) override {
    const bool is_wanted = wire::MatchesPatternBy(
        settings.events + ",*", [](std::string_view glob) { return glob == "*"; });
    const bool has_changed = state->is_wanted.exchange(is_wanted) != is_wanted;
    state->is_recording = true;
    if (has_changed && state->java != nullptr) catch_up.Post();
    CatchUpIfBehind();
  }
  void Stop() override { state->is_recording = false; }
  void ForgetParent() override { state = new State; }
};

constinit Recorder recorder;
constinit JoinHook join_hook{Join};

[[gnu::constructor(200)]] void AddRecorder() {
  state = new State;
  agent::AddComponent(recorder);
  AddJoinHook(join_hook);
}

}  // namespace

void NoteEventClass(jvmtiEnv* jvmti, JNIEnv* jni, jclass klass, std::string_view name) {
  // jdk.jfr.EventFactory makes classes for the application.
  if (IsClassOfJdk(name) && !name.starts_with("jdk/jfr/DynamicEvent")) return;
  state->has_event_classes = true;
  state->older_classes.NoteEventClass(jvmti, jni, klass);
  CatchUpIfBehind();
}

}  // namespace tailfin::jvm
