// --jdk-events: starts and stops a recording in the JVM's own recorder. The daemon reads its files.
#include <semaphore.h>

#include <mutex>
#include <utility>

#include "agent/core/agent.hpp"
#include "agent/jvm/features/runtime/gc_events.hpp"
#include "agent/jvm/vm/class_archive.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/jvm_agent.hpp"
#include "agent/jvm/vm/worker.hpp"
#include "format/wire/clock.hpp"
#include "format/wire/jdk_events.hpp"

namespace tailfin::jvm {
namespace {

struct State {
  State() { sem_init(&opened, 0, 0); }

  std::mutex mutex;  // Guards the next four. Nothing is asked of the JVM under it.
  std::string wanted;
  bool is_joined = false;
  std::string news;     // For the daemon, until it has been sent.
  std::string problem;  // For the user.

  std::mutex applying;
  std::string running;
  sem_t opened;
};

// Made before the agent starts, and again in a forked child, which has no JVM.
constinit State* state = nullptr;

std::string TakeException(JNIEnv* jni) {
  jthrowable thrown = jni->ExceptionOccurred();
  jni->ExceptionClear();
  if (thrown == nullptr) return "";
  jfieldID text = FindField(jni, "java/lang/Throwable", "detailMessage", "Ljava/lang/String;");
  jfieldID inner = FindField(jni, "java/lang/Throwable", "cause", "Ljava/lang/Throwable;");
  std::string message = ReadStringField(jni, thrown, text);
  jobject cause = inner != nullptr ? jni->GetObjectField(thrown, inner) : nullptr;
  // A Throwable that has no cause is its own.
  if (cause != nullptr && jni->IsSameObject(cause, thrown) == JNI_FALSE) {
    message.append(": ").append(ReadStringField(jni, cause, text));
  }
  return message.empty() ? "the JVM gives no reason" : message;
}

// Runs the class that serves jcmd. Gives what went wrong, or nothing.
std::string Execute(JNIEnv* jni, const std::string& command, const std::string& arguments) {
  const LocalFrame references(jni);
  jclass type = jni->FindClass(("jdk/jfr/internal/dcmd/DCmd" + command).c_str());
  jmethodID make = type != nullptr ? jni->GetMethodID(type, "<init>", "()V") : nullptr;
  jmethodID execute =
      make != nullptr
          ? jni->GetMethodID(type, "execute",
                             "(Ljava/lang/String;Ljava/lang/String;C)[Ljava/lang/String;")
          : nullptr;
  if (execute == nullptr) {
    jni->ExceptionClear();
    return "it needs JDK 17 or later, with the module jdk.jfr";
  }
  jobject instance = jni->NewObject(type, make);
  jstring source = jni->ExceptionCheck() == JNI_FALSE ? jni->NewStringUTF("attach") : nullptr;
  jstring text = source != nullptr ? jni->NewStringUTF(arguments.c_str()) : nullptr;
  if (text != nullptr) jni->CallObjectMethod(instance, execute, source, text, ' ');
  return TakeException(jni);
}

std::string Now() { return ' ' + std::to_string(wire::ReadNanos(CLOCK_REALTIME)); }

void ApplyWanted(JNIEnv* jni) {
  const std::lock_guard applying(state->applying);
  std::unique_lock lock(state->mutex);
  const std::string wanted = state->wanted;
  lock.unlock();
  if (wanted == state->running) return;
  if (!std::exchange(state->running, "").empty()) {
    Execute(jni, "Stop", std::string(wire::kJfrRecordingName));
    LeaveGcEventsToJfr(false);
  }
  std::string news(wire::kJdkEventsWord);
  std::string problem;
  if (!wanted.empty()) {
    const std::string since = Now();
    problem = IsPreparingArchive() ? kPreparesArchive
                                   : Execute(jni, "Start", wire::JfrStartArguments(wanted, true));
    if (problem.empty()) {
      LeaveGcEventsToJfr(true);
      news += since + Now();
      state->running = wanted;
    }
  }
  lock.lock();
  state->news = std::move(news);
  if (!problem.empty()) state->problem = "--jdk-events " + wanted + " does not start: " + problem;
  agent::WakeLink();
}

constinit Job apply_wanted(ApplyWanted);

void JoinRecorder(JavaVM* /*java*/, JNIEnv* jni) {
  std::unique_lock lock(state->mutex);
  state->is_joined = true;
  lock.unlock();
  ApplyWanted(jni);
  if (const std::lock_guard applying(state->applying); state->running.empty()) return;
  // A JVM deletes its recording when it exits, which a short program would do too soon.
  constexpr int64_t kPatience = 2'000'000'000;
  const timespec deadline = wire::ToTimespec(wire::SteadyNow() + kPatience);
  while (sem_clockwait(&state->opened, CLOCK_MONOTONIC, &deadline) != 0 && errno == EINTR) {
  }
}

class FlightRecorder final : public agent::Component {
 public:
  void Configure(const settings::Settings& settings) override { Want(settings.jdk_events); }
  void Stop() override { Want(""); }
  void ForgetParent() override { state = new State; }

  void Tick() override {
    const std::lock_guard lock(state->mutex);
    if (!state->news.empty() && agent::SendToDaemon(state->news)) state->news.clear();
    if (!state->problem.empty()) agent::Fail(std::exchange(state->problem, ""));
  }

  void Receive(std::string_view word, std::string_view /*argument*/, int /*fd*/) override {
    if (word == wire::kJdkEventsOpenWord) sem_post(&state->opened);
  }

 private:
  void Want(const std::string& configuration) {
    constexpr int kPatienceSeconds = 20;
    std::unique_lock lock(state->mutex);
    if (std::exchange(state->wanted, configuration) == configuration || !state->is_joined) return;
    lock.unlock();
    if (!apply_wanted.RunAndWait(kPatienceSeconds)) {
      agent::Notify("the JVM is busy; --jdk-events takes effect once it answers");
    }
    Tick();
  }
};

constinit FlightRecorder flight_recorder;
constinit JoinHook recorder_hook{.run = JoinRecorder, .needs_internals = false};

[[gnu::constructor(200)]] void AddFlightRecorder() {
  state = new State;
  agent::AddComponent(flight_recorder);
  AddJoinHook(recorder_hook);
}

}  // namespace
}  // namespace tailfin::jvm
