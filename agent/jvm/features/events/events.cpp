#include "agent/jvm/features/events/events.hpp"

#include <mutex>

#include "agent/core/agent.hpp"
#include "agent/jvm/features/events/call_sites.hpp"
#include "agent/jvm/features/events/load_hook.hpp"
#include "agent/jvm/features/events/natives.hpp"
#include "agent/jvm/features/events/older_classes.hpp"
#include "agent/jvm/vm/class_archive.hpp"
#include "agent/jvm/vm/class_table.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/jvm_agent.hpp"
#include "agent/jvm/vm/vm_structs.hpp"
#include "agent/jvm/vm/worker.hpp"
#include "common/settings/pattern.hpp"

namespace tailfin::jvm {
namespace {

struct State {
  // Join stores `java` and then reads the next three; Configure does the reverse, so one sees the
  // other.
  std::atomic<JavaVM*> java{nullptr};
  std::atomic<bool> is_wanted{true};
  std::atomic<bool> is_asked_for{false};
  std::atomic<bool> is_recording{false};
  std::atomic<const char*> obstacle{nullptr};  // Why this JVM gets no hooks.
  std::atomic<bool> has_event_classes{false};
  std::atomic<bool> has_given_notice{false};

  std::mutex switching;  // Guards the next two. No thread of the application waits for it.
  jvmtiEnv* jvmti = nullptr;
  bool is_hooking = false;

  OlderClasses older_classes;
};

// The state is made as the library loads, and again in a forked child, which has no JVM.
constinit State* state = nullptr;

const char* FindObstacle(JNIEnv* jni) {
  constexpr const char* kTooOld = "they need JDK 11.0.5 or later";
  if (vm.version < 11) return kTooOld;
  if (vm.version == 11 && jni->FindClass("jdk/internal/event/Event") == nullptr) {
    return jni->ExceptionClear(), kTooOld;
  }
  return IsPreparingArchive() ? kPreparesArchive : nullptr;
}

// Says which events are missing from the recording; empty if none is.
std::string NoticeOfMissingEvents() {
  if (!state->has_event_classes || !state->is_recording || !state->is_wanted) return "";
  if (const char* const obstacle = state->obstacle) {
    return std::string("the application's JFR events are not recorded: ") + obstacle;
  }
  if (state->is_asked_for || !state->older_classes.HasWork()) return "";
  if (UsesApplicationArchive()) {
    return "the application's JFR events are not recorded, since the JVM would then read its "
           "archived classes from their jars again; add --events '*' to accept that";
  }
  return "JFR events are not recorded where classes that were loaded before the agent commit them, "
         "since changing those classes discards compiled code; add --events '*' to accept that";
}

void RecordNoticeOnce() {
  const std::string notice = NoticeOfMissingEvents();
  if (!notice.empty() && !state->has_given_notice.exchange(true)) NoticeOfEvents(notice);
}

// With a load hook, the JVM reads each archived class from its jar again. That takes time that the
// archive was meant to save, and fails if the jar has been deleted, so it is done only on request.
bool WantsLoadHook() {
  return state->is_wanted && (state->is_asked_for || !UsesApplicationArchive());
}

// This environment has no capability, so the JVM compiles as it would without it.
bool MakeEnvironment(JNIEnv* jni) {
  if (state->jvmti != nullptr) return true;
  jvmtiEnv* const jvmti = NewEnvironment(state->java);
  const char* obstacle = jvmti != nullptr ? PrepareForLoadHook(jvmti) : nullptr;
  if (obstacle == nullptr && (jvmti == nullptr || !DefineEventHooks(jvmti, jni))) {
    obstacle = "the JVM refuses the agent's classes";
  }
  state->obstacle = obstacle;
  if (obstacle != nullptr) return false;
  state->jvmti = jvmti;
  return true;
}

// False if the hook is off.
bool SwitchLoadHook(JNIEnv* jni, bool is_before_main) {
  const std::lock_guard lock(state->switching);
  const bool is_wanted = WantsLoadHook();
  if (is_wanted == state->is_hooking) return is_wanted;
  if (!MakeEnvironment(jni)) return false;
  state->is_hooking = is_wanted;
  if (!is_wanted) {
    state->jvmti->SetEventNotificationMode(JVMTI_DISABLE, JVMTI_EVENT_CLASS_FILE_LOAD_HOOK,
                                           nullptr);
    return false;
  }
  SetLoadHook(state->jvmti, HookedClasses::kAll);
  if (is_before_main && !HasApplicationClasses(state->jvmti, jni)) return true;
  // From JDK 24 on, an AOT cache loads the application's classes before any agent can see them.
  if (is_before_main && state->is_asked_for && vm.version >= 24 && UsesApplicationArchive()) {
    state->older_classes.HookAll(state->java, jni);
  } else {
    state->older_classes.NoteUnhookedClasses();
  }
  return true;
}

void CatchUp(JNIEnv* jni) {
  if (!SwitchLoadHook(jni, false)) return RecordNoticeOnce();
  if (state->is_asked_for) state->older_classes.Work(state->java, jni);
}

constinit Job catch_up(CatchUp);

void CatchUpIfBehind() {
  RecordNoticeOnce();
  if (state->java != nullptr && state->is_recording && state->is_wanted && state->is_asked_for &&
      state->older_classes.HasWork()) {
    catch_up.Post();
  }
}

class Recorder final : public Feature {
 public:
  void OnLoad() override { state = new State; }
  void Join(JavaVM* java, JNIEnv* jni) override {
    state->obstacle = FindObstacle(jni);
    if (state->obstacle == nullptr) {
      state->java = java;
      if (!SwitchLoadHook(jni, HasJoinedAtStart())) state->older_classes.NoteUnhookedClasses();
    }
    CatchUpIfBehind();
  }

  void OnClassPrepared(jvmtiEnv* jvmti, JNIEnv* jni, jclass mirror, const VmClass& klass) override {
    if (!IsEventClass(klass)) return;
    // jdk.jfr.EventFactory makes classes for the application.
    if (IsClassOfJdk(klass.name()) && !klass.name().starts_with("jdk/jfr/DynamicEvent")) return;
    state->has_event_classes = true;
    state->older_classes.NoteEventClass(jvmti, jni, mirror);
    CatchUpIfBehind();
  }

  void Configure(const settings::Settings& settings) override {
    const bool is_wanted = settings::MatchesPatternBy(
        settings.events + ",*", [](std::string_view glob) { return glob == "*"; });
    const bool is_asked_for = settings.are_events_asked_for;
    const bool was_wanted = state->is_wanted.exchange(is_wanted);
    const bool was_asked_for = state->is_asked_for.exchange(is_asked_for);
    state->is_recording = true;
    if (state->java != nullptr && (was_wanted != is_wanted || was_asked_for != is_asked_for)) {
      catch_up.Post();
    }
    const std::string notice = NoticeOfMissingEvents();
    state->has_given_notice = !notice.empty();
    if (!notice.empty()) agent::Notify(notice);
    CatchUpIfBehind();
  }
  void Stop() override { state->is_recording = false; }
  void ForgetParent() override { state = new State; }
};

constinit Recorder recorder;

}  // namespace

Feature& ApplicationEvents() { return recorder; }

}  // namespace tailfin::jvm
