#include "agent/jvm/features/exceptions/exceptions.hpp"

#include "agent/core/allocations.hpp"
#include "agent/core/thread_control.hpp"
#include "agent/jvm/vm/class_table.hpp"
#include "agent/jvm/vm/jvm_imports.hpp"
#include "agent/jvm/vm/mixed_stack.hpp"
#include "agent/jvm/vm/vm_events.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::jvm {
namespace {

using wire::FieldKind;

constexpr int64_t kSecond = 1'000'000'000;

// All three are set before the hook can be called, and before `is_hooked`.
void(JNICALL* fill_in_stack_trace)(JNIEnv* jni, jobject throwable);
agent::EventType* count_type;
agent::EventType* sample_type;
constinit std::atomic<bool> is_hooked{false};  // Stored by Join, for the link thread.

// These are only figures, and order nothing.
constinit std::atomic<uint64_t> throwables{0};
constinit std::atomic<bool> takes_samples{false};
constinit std::atomic<int64_t> second_of_samples{0};
constinit std::atomic<uint32_t> samples_in_second{0};

// Within each second, the chance halves after every hundred samples. So rare exceptions are all
// there, a storm costs little, and the weights add up.
uint64_t DrawWeight() {
  constexpr uint32_t kSamplesAtOneChance = 100;
  const int64_t second = wire::SteadyNow() / kSecond;
  if (second_of_samples != second && second_of_samples.exchange(second) != second)
    samples_in_second = 0;
  const uint64_t weight = uint64_t{1} << std::min(samples_in_second / kSamplesAtOneChance, 32U);
  if (agent::DrawBelow(weight) != 0) return 0;
  ++samples_in_second;
  return weight;
}

// The message is not set yet, and may hold secrets.
[[gnu::noinline]] void SampleException(JNIEnv* jni, jobject throwable) {
  const agent::ErrnoKept errno_kept;
  const uint64_t weight = DrawWeight();
  if (weight == 0) return;
  const VmClass klass = KlassOf(jni, jni->GetObjectClass(throwable));
  agent::Writer writer;
  if (!writer || !writer.IsThreadOn()) return;
  const agent::Value values[] = {tailfin_text(nullptr, 0),
                                 agent::Number(klass.address() != 0 ? UseClass(writer, klass) : 0),
                                 agent::Number(weight)};
  const wire::TraceId stack = TakeStackWith(writer, WalkJavaCaller, "java/lang/Throwable");
  EmitOfRunningThread(writer, *sample_type, {writer.Now(), 0, stack}, values);
}

// It ends in a tail call, so no stack has a frame of the agent's.
void JNICALL FillInStackTrace(JNIEnv* jni, jobject throwable) {
  throwables.fetch_add(1, std::memory_order_relaxed);
  if (takes_samples.load(std::memory_order_relaxed)) SampleException(jni, throwable);
  fill_in_stack_trace(jni, throwable);
}

// A signal handler's Writer never waits for room, and neither may the link thread.
void EmitCount() {
  agent::Writer writer(agent::Context::kSignalHandler);
  if (writer) writer.Emit(*count_type, {agent::Number(throwables)});
}

class Exceptions final : public Feature {
 public:
  void Join(JavaVM* /*java*/, JNIEnv* /*jni*/) override {
    constexpr std::string_view kFunction = "JVM_FillInStackTrace";
    count_type = agent::RegisterType({"jdk.ExceptionStatistics", "Exception Statistics"},
                                     {{"throwables", FieldKind::kLong}});
    sample_type = agent::RegisterType({"jdk.JavaExceptionThrow", "Java Exception", wire::kHasStack},
                                      {{"message", FieldKind::kString},
                                       {"thrownClass", FieldKind::kClass},
                                       {"weight", FieldKind::kLong}});
    fill_in_stack_trace =
        reinterpret_cast<decltype(fill_in_stack_trace)>(FindJvmFunction(kFunction));
    is_hooked = count_type != nullptr && sample_type != nullptr && fill_in_stack_trace != nullptr &&
                RedirectImport("/libjava.so", kFunction,
                               reinterpret_cast<void*>(FillInStackTrace)) != nullptr;
    if (!is_hooked)
      return ReportLater(
          "exceptions are not counted, since this JDK has no libjava.so of the usual kind");
    EmitCount();
  }

  void Configure(const settings::Settings& settings) override {
    takes_samples = settings.exceptions;
    Tick();
  }
  void Stop() override {
    takes_samples = false;
    tag_ = 0;
  }
  void OnVmDeath() override {
    if (is_hooked) EmitCount();
  }
  void ForgetParent() override { is_hooked = false; }

  // Each chunk has the count, and then each second in which it grows.
  void Tick() override {
    if (!is_hooked) return;
    const int64_t now = wire::SteadyNow();
    bool is_due = now - emitted_at_ >= kSecond && throwables != emitted_;
    if (agent::Writer writer(agent::Context::kSignalHandler); writer)
      writer.Use(tag_, [&] { is_due = true; });
    if (!is_due) return;
    emitted_ = throwables;
    emitted_at_ = now;
    EmitCount();
  }

 private:
  agent::Tag tag_{0};
  int64_t emitted_at_ = 0;
  uint64_t emitted_ = 0;
};

constinit Exceptions exceptions;

}  // namespace

Feature& JavaExceptions() { return exceptions; }

}  // namespace tailfin::jvm
