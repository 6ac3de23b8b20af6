#include "agent/jvm/vm/vm_events.hpp"

#include <unistd.h>

#include <memory>

#include "agent/core/agent.hpp"
#include "agent/core/writer.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/vm_structs.hpp"

namespace tailfin::jvm {
namespace {

using wire::FieldKind;

struct JvmInformation {
  agent::EventType* type;
  std::string name;
  std::string version;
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
                             withheld, agent::Number(getpid())});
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
  }

  // A forked child has no JVM.
  void ForgetParent() override { information = nullptr; }
};

constinit Reporter reporter;

}  // namespace

void DescribeJvm(jvmtiEnv* jvmti, bool is_known) {
  agent::EventType* const type = agent::RegisterType({"jdk.JVMInformation", "JVM Information"},
                                                     {{"jvmName", FieldKind::kString},
                                                      {"jvmVersion", FieldKind::kString},
                                                      {"jvmArguments", FieldKind::kString},
                                                      {"jvmFlags", FieldKind::kString},
                                                      {"javaArguments", FieldKind::kString},
                                                      {"pid", FieldKind::kLong}});
  auto* const jvm = new JvmInformation{type, SystemProperty(jvmti, "java.vm.name"),
                                       SystemProperty(jvmti, "java.vm.version"), is_known};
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
