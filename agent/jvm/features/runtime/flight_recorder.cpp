#include "agent/jvm/features/runtime/flight_recorder.hpp"

#include <semaphore.h>

#include <mutex>
#include <optional>
#include <utility>

#include "agent/core/agent.hpp"
#include "agent/jvm/features/runtime/gc_events.hpp"
#include "agent/jvm/vm/class_archive.hpp"
#include "agent/jvm/vm/jni_support.hpp"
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
  std::optional<wire::from_agent::Message> news;  // For the daemon, until it has been sent.
  std::string problem;                            // For the user.

  std::mutex applying;
  std::string running;
  sem_t opened;
};

// The state is made as the library loads, and again in a forked child, which has no JVM.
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
  wire::from_agent::Message news = wire::from_agent::JdkEventsStopped{};
  std::string problem;
  if (!wanted.empty()) {
    const int64_t since = wire::ReadNanos(CLOCK_REALTIME);
    problem = IsPreparingArchive() ? kPreparesArchive
                                   : Execute(jni, "Start", wire::JfrStartArguments(wanted, true));
    if (problem.empty()) {
      LeaveGcEventsToJfr(true);
      news = wire::from_agent::JdkEventsStarted{since, wire::ReadNanos(CLOCK_REALTIME)};
      state->running = wanted;
    }
  }
  lock.lock();
  state->news = news;
  if (!problem.empty()) state->problem = "--jdk-events " + wanted + " does not start: " + problem;
  agent::WakeLink();
}

constinit Job apply_wanted(ApplyWanted);

class FlightRecorder final : public Feature {
 public:
  void OnLoad() override { state = new State; }
  void Join(JavaVM* /*java*/, JNIEnv* jni) override {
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
  bool NeedsInternals() const override { return false; }

  void Configure(const settings::Settings& settings) override { Want(settings.jdk_events); }
  void Stop() override { Want(""); }
  void ForgetParent() override { state = new State; }

  void Tick() override {
    const std::lock_guard lock(state->mutex);
    if (state->news && agent::SendToDaemon(*state->news)) state->news.reset();
    if (!state->problem.empty()) agent::Fail(std::exchange(state->problem, ""));
  }

  void Receive(const wire::from_daemon::Message& message) override {
    if (std::holds_alternative<wire::from_daemon::JdkEventsOpened>(message))
      sem_post(&state->opened);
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

}  // namespace

Feature& JdkEvents() { return flight_recorder; }

}  // namespace tailfin::jvm
