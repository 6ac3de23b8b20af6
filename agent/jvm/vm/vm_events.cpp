#include "agent/jvm/vm/vm_events.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <memory>

#include "agent/core/agent.hpp"
#include "agent/core/writer.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/jvm_agent.hpp"
#include "agent/jvm/vm/perf_counters.hpp"
#include "agent/jvm/vm/virtual_thread.hpp"
#include "agent/jvm/vm/vm_structs.hpp"

namespace tailfin::jvm {
namespace {

using wire::FieldKind;

struct JvmInformation {
  agent::EventType* type;
  std::string name;
  std::string version;
  int64_t start_time;
  bool is_known;
  agent::Tag tag{0};
};

struct PendingNotice {
  std::string message;
  PendingNotice* earlier;
};

// Each is stored with release once it is complete, and taken with acquire on the link thread.
constinit std::atomic<JvmInformation*> information{nullptr};
constinit std::atomic<PendingNotice*> pending_notices{nullptr};

// The kernel gives it as the 22nd field of this file, in clock ticks since the machine started.
int64_t StartTimeOfProcess() {
  constexpr int kFieldsAfterName = 20;
  char text[1024] = {};
  const int file = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
  const bool is_read = file >= 0 && read(file, text, sizeof text - 1) > 0;
  if (file >= 0) close(file);
  const char* field = is_read ? strrchr(text, ')') : nullptr;
  for (int index = 0; index < kFieldsAfterName && field != nullptr; ++index) {
    field = strchr(field + 1, ' ');
  }
  constexpr int64_t kTimeNotAvailable = INT64_MIN;
  if (field == nullptr) return kTimeNotAvailable;
  int64_t ticks = 0;
  for (++field; *field >= '0' && *field <= '9'; ++field) ticks = ticks * 10 + (*field - '0');
  return wire::ReadNanos(CLOCK_REALTIME) - wire::ReadNanos(CLOCK_BOOTTIME) +
         ticks * (1'000'000'000 / sysconf(_SC_CLK_TCK));
}

// For JFR it is the end of the VM's start-up. The counter is 0 until just after that.
int64_t FindStartTime(bool is_known) {
  const int64_t millis = is_known ? PerfCounter::Find("sun.rt.vmInitDoneTime").Number() : 0;
  if (millis != 0) return millis * 1'000'000;
  return HasJoinedAtStart() ? wire::ReadNanos(CLOCK_REALTIME) : StartTimeOfProcess();
}

void EmitInformation() {
  JvmInformation* const jvm = information.load(std::memory_order_acquire);
  if (jvm == nullptr || jvm->type == nullptr) return;
  // A signal handler's Writer never waits for room, and neither may the link thread.
  agent::Writer writer(agent::Context::kSignalHandler);
  if (!writer) return;
  // Arguments may hold secrets. Their fields are there, and null, for viewers that expect them.
  const agent::Value withheld = tailfin_text(nullptr, 0);
  writer.Use(jvm->tag, [&] {
    writer.Emit(*jvm->type, {agent::Text(jvm->name), agent::Text(jvm->version), withheld, withheld,
                             withheld, agent::Number(jvm->start_time), agent::Number(getpid())});
  });
}

void NotifyInOrder(PendingNotice* latest) {
  if (latest == nullptr) return;
  const std::unique_ptr<PendingNotice> notice(latest);
  NotifyInOrder(notice->earlier);
  agent::Notify(notice->message);
}

std::string UnknownJvmNotice(const JvmInformation& jvm) {
  return "the agent knows the internals of HotSpot 8 to " + std::to_string(kNewestKnownJdk) +
         " and not of " + jvm.name + ' ' + jvm.version +
         ", so it records only samples without Java frames, and --jdk-events; use a newer Tailfin, "
         "or `tailfin attach PID --outside --jdk-events` for the JVM's own samples";
}

class Reporter final : public agent::Component {
 public:
  void Configure(const settings::Settings& /*settings*/) override {
    // Whoever asks for more is told again.
    const JvmInformation* const jvm = information.load(std::memory_order_acquire);
    if (jvm != nullptr && !jvm->is_known) agent::Notify(UnknownJvmNotice(*jvm));
    Tick();
  }

  void Stop() override {
    if (JvmInformation* const jvm = information) jvm->tag = 0;
  }

  void Tick() override {
    EmitInformation();
    NotifyInOrder(pending_notices.exchange(nullptr));
    if (TakeUnreadMountedThread()) {
      agent::RecordNotice(
          "some CPU samples of virtual threads have the name [unknown] or that of their carrier, "
          "because ZGC may have moved the thread's object, and a sample cannot ask where to");
    }
  }

  // A forked child has no JVM.
  void ForgetParent() override { information = nullptr; }
};

constinit Reporter reporter;

}  // namespace

void DescribeJvm(jvmtiEnv* jvmti, bool is_known) {
  agent::EventType* const type =
      agent::RegisterType({"jdk.JVMInformation", "JVM Information"},
                          {{"jvmName", FieldKind::kString},
                           {"jvmVersion", FieldKind::kString},
                           {"jvmArguments", FieldKind::kString},
                           {"jvmFlags", FieldKind::kString},
                           {"javaArguments", FieldKind::kString},
                           {"jvmStartTime", FieldKind::kLong, wire::Unit::kTimestamp},
                           {"pid", FieldKind::kLong}});
  auto* const jvm = new JvmInformation{type, SystemProperty(jvmti, "java.vm.name"),
                                       SystemProperty(jvmti, "java.vm.version"),
                                       FindStartTime(is_known), is_known};
  // The process may be gone before the link thread next runs.
  if (!is_known) agent::RecordNotice(UnknownJvmNotice(*jvm));
  information.store(jvm, std::memory_order_release);
  EmitInformation();
}

void EmitVmInit() {
  agent::EventType* const type = agent::RegisterType({"tailfin.VMInit", "JVM Has Started"}, {});
  agent::Writer writer;
  if (writer && type != nullptr) writer.Emit(*type, {});
}

void ReportLater(std::string message) {
  auto* const notice = new PendingNotice{std::move(message), pending_notices};
  while (!pending_notices.compare_exchange_weak(notice->earlier, notice)) {
  }
  agent::WakeLink();
}

agent::Component& JvmReporter() { return reporter; }

}  // namespace tailfin::jvm
