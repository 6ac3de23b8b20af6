#include "agent/jvm/vm_events.hpp"

#include <unistd.h>

#include <memory>

#include "agent/core/agent.hpp"
#include "agent/core/writer.hpp"
#include "agent/jvm/jni_support.hpp"

namespace tailfin::jvm {
namespace {

using wire::FieldKind;

struct JvmInformation {
  agent::EventType* type;
  std::string name;
  std::string version;
  agent::Tag tag{0};
};

// Each is stored with release once it is complete, and taken with acquire on the link thread.
constinit std::atomic<JvmInformation*> information{nullptr};
constinit std::atomic<std::string*> pending_notice{nullptr};

std::string Property(jvmtiEnv* jvmti, const char* name) {
  JvmtiResult<char> value(jvmti);
  return jvmti->GetSystemProperty(name, value.out()) == JVMTI_ERROR_NONE ? value.get() : "";
}

void EmitInformation() {
  JvmInformation* const jvm = information.load(std::memory_order_acquire);
  if (jvm == nullptr || jvm->type == nullptr) return;
  // As in a handler, so that the link thread never waits for room.
  agent::Writer writer(agent::Context::kSignalHandler);
  if (!writer) return;
  // Arguments may hold secrets. Their fields are there, and null, for viewers that expect them.
  const agent::Value withheld = tailfin_text(nullptr, 0);
  writer.Use(jvm->tag, [&] {
    writer.Emit(*jvm->type, {agent::Text(jvm->name), agent::Text(jvm->version), withheld, withheld,
                             withheld, agent::Number(getpid())});
  });
}

class Reporter final : public agent::Component {
 public:
  void Configure(const wire::Settings& /*settings*/) override { Tick(); }

  void Stop() override {
    if (JvmInformation* const jvm = information) jvm->tag = 0;
  }

  void Tick() override {
    EmitInformation();
    if (const std::unique_ptr<std::string> notice{pending_notice.exchange(nullptr)}) {
      agent::Notify(*notice);
    }
  }

  // A forked child has no JVM.
  void ForgetParent() override { information = nullptr; }
};

constinit Reporter reporter;

[[gnu::constructor(200)]] void AddReporter() { agent::AddComponent(reporter); }

}  // namespace

void DescribeJvm(jvmtiEnv* jvmti, bool has_java_stacks) {
  agent::EventType* const type = agent::RegisterType({"jdk.JVMInformation", "JVM Information"},
                                                     {{"jvmName", FieldKind::kString},
                                                      {"jvmVersion", FieldKind::kString},
                                                      {"jvmArguments", FieldKind::kString},
                                                      {"jvmFlags", FieldKind::kString},
                                                      {"javaArguments", FieldKind::kString},
                                                      {"pid", FieldKind::kLong}});
  auto* const jvm =
      new JvmInformation{type, Property(jvmti, "java.vm.name"), Property(jvmti, "java.vm.version")};
  if (!has_java_stacks) {
    ReportLater("samples have no Java frames, because the agent does not know the internals of " +
                jvm->name + ' ' + jvm->version + "; use HotSpot 8 to 25, or a newer Tailfin");
  }
  information.store(jvm, std::memory_order_release);
  EmitInformation();
}

void EmitVmInit() {
  agent::EventType* const type = agent::RegisterType({"tailfin.VMInit", "JVM Has Started"}, {});
  agent::Writer writer;
  if (writer && type != nullptr) writer.Emit(*type, {});
}

void ReportLater(std::string message) {
  delete pending_notice.exchange(new std::string(std::move(message)));
  agent::WakeLink();
}

}  // namespace tailfin::jvm
