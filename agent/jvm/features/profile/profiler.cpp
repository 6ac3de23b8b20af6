#include "agent/jvm/features/profile/profiler.hpp"

#include <optional>

#include "agent/core/agent.hpp"
#include "agent/core/stream.hpp"
#include "agent/jvm/features/profile/hot_rounds.hpp"
#include "agent/jvm/features/profile/profile_hooks.hpp"
#include "agent/jvm/features/profile/profile_probes.hpp"
#include "agent/jvm/features/profile/sampled_methods.hpp"
#include "agent/jvm/instrument/transformer.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/perf_counters.hpp"
#include "agent/jvm/vm/vm_flags.hpp"

namespace tailfin::jvm {
namespace {

// What the settings ask for.
struct Request {
  bool is_hot() const { return pattern == settings::kHotProfile; }

  std::string pattern;
  int64_t every = 1;
};

// Under State::choosing.
int64_t JitTime() {
  static constinit PerfCounter rate;
  static constinit PerfCounter total;
  if (!total) {
    rate = PerfCounter::Find("sun.os.hrt.frequency");
    total = PerfCounter::Find("java.ci.totalTime");
  }
  const int64_t frequency = rate.Number();
  const int64_t ticks = total.Number();
  // Without the JVM's counters, half of all time is taken for the JIT's, so there is one round.
  if (frequency == 0) return wire::ReadNanos(CLOCK_PROCESS_CPUTIME_ID) / 2;
  return static_cast<int64_t>(static_cast<double>(ticks) * 1e9 / static_cast<double>(frequency));
}

HotRounds::Clocks ReadClocks() { return {wire::ReadNanos(CLOCK_PROCESS_CPUTIME_ID), JitTime()}; }

// Says in the area since when, or until when, the counts are of some kind.
void Mark(std::atomic<int64_t>& until, bool holds) {
  if (holds || until == wire::ProfileArea::kStill) {
    until = holds ? wire::ProfileArea::kStill : wire::ReadNanos(CLOCK_REALTIME);
  }
}

// One thread at a time calls its functions, except for AddProbes.
class ProfileTransformer final : public Transformer {
 public:
  ProfileTransformer() : Transformer("profiled") {}

  // False if nothing can be profiled.
  bool Prepare(jvmtiEnv* jvmti, JNIEnv* jni) {
    if (vm.version < 11) {
      Warn("no Java method is profiled: that needs JDK 11 or later");
      return false;
    }
    return (cells_ || OpenCells()) && (is_started() || Start(jvmti, jni));
  }

  // Counting goes on, at the old rate or the new, only while the marks say so.
  void SetRate(JNIEnv* jni, int64_t every, bool is_partial) {
    wire::ProfileArea& area = cells_->area();
    if (every > 1) area.every = static_cast<int32_t>(every);
    if (every > 1) Mark(area.estimated_until, true);
    if (is_partial) Mark(area.partial_until, true);
    SetEvery(jni, hooks_, static_cast<jint>(every));
    Mark(area.estimated_until, every > 1);
    Mark(area.partial_until, is_partial);
  }

  void Follow(JNIEnv* jni, const std::string& pattern) {
    if (std::exchange(pattern_, pattern) == pattern) return;
    std::vector<std::string> patterns;
    if (!pattern.empty()) patterns.push_back(settings::NormalizeJava(pattern));
    Transform(jni, std::make_shared<Selection>(std::move(patterns)));
  }

  // Up to JDK 22, the first change of any class makes the JVM discard all its compiled code,
  // unless it was started with -agentpath.
  void ChangeNothing(jvmtiEnv* jvmti, JNIEnv* jni) const {
    jvmti->RetransformClasses(1, &hooks_);
    jni->ExceptionClear();
  }

  CellTable& cells() { return *cells_; }

 private:
  bool OpenCells() {
    const agent::Stream* const stream = agent::Stream::Live();
    if (stream == nullptr) return false;
    char* const area = stream->layout().Open(wire::Area::kProfile, 0, sizeof(wire::ProfileArea));
    if (area == nullptr) return Warn(agent::DescribeLackOfMemory("--profile")), false;
    cells_ = std::make_unique<CellTable>(*reinterpret_cast<wire::ProfileArea*>(area));
    return true;
  }

  bool DefineHooks(jvmtiEnv* jvmti, JNIEnv* jni) override {
    hooks_ = DefineProfileHooks(jvmti, jni, cells());
    return hooks_ != nullptr;
  }

  std::string_view ReasonToSpare(std::string_view name) const override {
    if (name == "jdk.internal.misc.Unsafe") return "the probes call it";
    return Transformer::ReasonToSpare(name);
  }

  classfile::Problem AddProbes(classfile::ClassFile& file, classfile::Method& method,
                               const Selection& /*selection*/) override {
    const classfile::Problem problem = AddProfileProbes(file, method, cells());
    // Otherwise the probes would make the method too large for the JIT, and leave it to the
    // interpreter.
    if (BytecodeSize(method.new_code) > kHugeMethod && BytecodeSize(method.code) <= kHugeMethod &&
        method.name != "<clinit>") {
      SetVmFlag("DontCompileHugeMethods", false);
    }
    return problem;
  }

  std::unique_ptr<CellTable> cells_;
  jclass hooks_ = nullptr;
  std::string pattern_;
};

struct State {
  std::mutex mutex;  // Guards `request`.
  Request request;
  // Join stores it and then reads `request`; Want does the reverse, so one sees the other.
  std::atomic<jvmtiEnv*> jvmti{nullptr};

  std::mutex transforming;
  ProfileTransformer transformer;

  std::mutex choosing;  // Guards the next two. Nothing is asked of the JVM under it.
  std::optional<HotRounds> rounds;
  bool is_behind_rounds = false;
};

// The state is made as the library loads, and again in a forked child, which has no JVM.
constinit State* state = nullptr;

Request CurrentRequest() {
  const std::lock_guard lock(state->mutex);
  return state->request;
}

// Gives the pattern of the round, if rounds are wanted.
std::string FollowRounds(bool is_wanted) {
  const std::lock_guard lock(state->choosing);
  WatchSamples(is_wanted);
  if (!is_wanted) state->rounds.reset();
  if (is_wanted && !state->rounds) state->rounds.emplace(ReadClocks(), MayOverflowStack);
  return state->rounds ? state->rounds->pattern() : "";
}

// True if it has followed a pattern that the user gave.
bool Apply(JNIEnv* jni) {
  const std::lock_guard transforming(state->transforming);
  const Request request = CurrentRequest();
  ProfileTransformer& transformer = state->transformer;
  const bool is_on = !request.pattern.empty();
  if (is_on ? !transformer.Prepare(state->jvmti, jni) : !transformer.is_started()) {
    return false;
  }
  const int64_t start = wire::SteadyNow();
  const std::string of_round = FollowRounds(request.is_hot());
  const std::string& pattern = request.is_hot() ? of_round : request.pattern;
  transformer.SetRate(jni, pattern.empty() ? 0 : request.every, request.is_hot());
  transformer.Follow(jni, pattern);

  const std::lock_guard lock(state->choosing);
  if (state->rounds) state->rounds->Charge(wire::SteadyNow() - start);
  state->is_behind_rounds = false;
  return is_on && !request.is_hot();
}

constinit Job apply_round([](JNIEnv* jni) { Apply(jni); });
constinit Job apply_request([](JNIEnv* jni) {
  if (Apply(jni)) state->transformer.WarnOfUnmatched(jni, kAppliesLater);
});

void AdvanceRounds() {
  const int64_t every = CurrentRequest().every;
  const std::lock_guard lock(state->choosing);
  if (!state->rounds) return;
  for (const std::string& method : DrainSampledMethods()) state->rounds->AddSample(method);
  if (state->is_behind_rounds) return;
  state->is_behind_rounds = state->rounds->Advance(ReadClocks(), every, [](auto holder, auto name) {
    return state->transformer.cells().Executions(holder, name);
  });
  if (state->is_behind_rounds) apply_round.Post();
}

class Profiler final : public Feature {
 public:
  void OnLoad() override { state = new State; }
  // The environment is made now, so that it sees classes before any other of the agent's. It gets
  // capabilities only when needed.
  void Join(JavaVM* java, JNIEnv* jni) override {
    if (!HasWorker()) return;
    state->jvmti = NewEnvironment(java);
    if (state->jvmti == nullptr) return;
    const bool has_pattern = Apply(jni);
    if (!CurrentRequest().pattern.empty()) state->transformer.WarnAtExit(java);
    if (has_pattern) return;
    // The first change is made now, while there is little compiled code to discard.
    const std::lock_guard transforming(state->transforming);
    if (state->transformer.is_started()) state->transformer.ChangeNothing(state->jvmti, jni);
  }

  void Configure(const settings::Settings& settings) override {
    if (state->jvmti != nullptr && settings.profile == settings::kHotProfile &&
        !CurrentRequest().is_hot()) {
      agent::Notify(
          "the first round of --profile hot can cost a running JVM as much as its warm-up, since "
          "the JIT must compile its hot code again");
    }
    Want({settings.profile, settings.every});
    if (state->jvmti != nullptr && CurrentRequest().is_hot() && settings.cpu_interval == 0) {
      agent::Notify("--profile hot chooses by the CPU samples, which are off; add --cpu 10ms");
    }
  }
  void Stop() override { Want({}); }

  void Tick() override {
    if (state->jvmti == nullptr) return;
    AdvanceRounds();
    for (const std::string& warning : state->transformer.TakeWarnings()) agent::Notify(warning);
  }

  void ForgetParent() override {
    WatchSamples(false);
    state = new State;
  }

 private:
  void Want(Request request) {
    std::unique_lock lock(state->mutex);
    if (request.pattern.empty() && state->request.pattern.empty()) return;
    state->request = std::move(request);
    lock.unlock();
    if (state->jvmti != nullptr) AwaitTransformation(apply_request);
    Tick();
  }
};

constinit Profiler profiler;

}  // namespace

Feature& JavaProfiler() { return profiler; }

}  // namespace tailfin::jvm
