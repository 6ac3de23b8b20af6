#include "agent/patch/tracer.hpp"

#include <link.h>

#include <climits>

#include "agent/core/agent.hpp"
#include "agent/patch/hooks.hpp"
#include "agent/patch/probe_table.hpp"

namespace tailfin::agent {
namespace {

// The symbols of a very large program take seconds to read.
constexpr time_t kPlanPatienceSeconds = 20;
constexpr int64_t kLoaderPatience = 2'000'000'000;
constexpr size_t kMaxPlanSize = 256 << 20;
constexpr size_t kMaxNamesInNotice = 6;
constexpr size_t kMaxNameInNotice = 100;

// A loading thread counts its request and sleeps on `loads_served`, which the link thread sets to
// the count that it saw before it looked at the modules.
constinit std::atomic<uint32_t> loads_asked{0}, loads_served{0};

bool IsJvm(const std::vector<wire::LoadedModule>& modules) {
  // The launcher has libjli from the start, and loads libjvm later.
  return std::ranges::any_of(modules, [](const wire::LoadedModule& module) {
    return module.path.ends_with("/libjvm.so") || module.path.ends_with("/libjli.so");
  });
}

bool NamesLibrary(const std::vector<std::string>& patterns) {
  return std::ranges::any_of(patterns, [](const std::string& pattern) {
    return std::ranges::any_of(wire::SplitFunctionPattern(pattern), [](const auto& glob) {
      return !glob.excludes && !glob.library.empty();
    });
  });
}

bool AskForPlan(wire::PlanRequest& request, wire::Plan& plan) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return false;
  const bool is_sent = SendToDaemon(wire::from_agent::WantsPlan{}, ends[1]);
  close(ends[1]);
  wire::SetPatience(ends[0], kPlanPatienceSeconds);
  const bool is_answered = is_sent && wire::SendWhole(ends[0], request) &&
                           wire::ReceiveWhole(ends[0], kMaxPlanSize, plan);
  close(ends[0]);
  return is_answered;
}

// The recording names each; a notice, the first few for each reason.
std::vector<std::string> Report(const std::vector<wire::Refusal>& refusals) {
  if (refusals.empty()) return {};
  EventType* const type =
      RegisterType({"tailfin.UntracedFunction", "Function That Cannot Be Traced"},
                   {{"function", wire::FieldKind::kString}, {"reason", wire::FieldKind::kString}});
  std::map<std::string_view, std::pair<size_t, std::string>> by_reason;
  for (const auto& [name, reason] : refusals) {
    Writer writer(Context::kSignalHandler);  // The link thread never waits for room.
    if (writer && type != nullptr) writer.Emit(*type, {Text(name), Text(reason)});
    auto& [count, names] = by_reason[reason];
    if (++count > kMaxNamesInNotice) continue;
    names.append(count == 1 ? "" : ", ").append(name, 0, kMaxNameInNotice);
  }
  std::vector<std::string> notices;
  for (auto& [reason, group] : by_reason) {
    auto& [count, names] = group;
    if (count > kMaxNamesInNotice) {
      names += " and " + std::to_string(count - kMaxNamesInNotice) + " more";
    }
    notices.push_back(
        names.append(count == 1 ? " is not traced: it " : " are not traced: each ").append(reason));
  }
  return notices;
}

class Tracer final : public Component {
 public:
  void Configure(const settings::Settings& settings) override {
    running_hook = kAgentThread;
    Follow(settings::ProbePatterns(settings, settings::Language::kNative), settings.values);
  }

  void Stop() override { Follow({}, false); }

  void Tick() override {
    const uint32_t asked = loads_asked;
    if (state_ != nullptr && !state_->patterns.empty() && IsOutOfDate()) Update();
    ReleaseLoaders(asked);
  }

  // The child keeps the probes, so it needs no plan of its own.
  void ForgetParent() override { loads_served = loads_asked.load(); }

 private:
  // Changed only while fork is held.
  struct State {
    std::vector<std::string> patterns;
    bool wants_values = false;
    bool has_whole_plan = false;
    uint64_t module_changes = 0;
    std::vector<std::string> errors;
    std::vector<std::string> notices;
    ProbeTable table;
  };

  static void ReleaseLoaders(uint32_t asked) {
    if (loads_served.exchange(asked) != asked) {
      syscall(SYS_futex, &loads_served, FUTEX_WAKE_PRIVATE, INT_MAX);
    }
  }

  bool IsOutOfDate() const {
    return !state_->has_whole_plan || CountModuleChanges(ForkLock()) != state_->module_changes;
  }

  void Follow(const std::vector<std::string>& patterns, bool wants_values) {
    if (state_ == nullptr && patterns.empty()) return;
    if (state_ == nullptr || patterns != state_->patterns || wants_values != state_->wants_values) {
      const ForkLock held;
      if (state_ == nullptr) state_ = new State;
      state_->patterns = patterns;
      state_->wants_values = wants_values;
      state_->has_whole_plan = false;
      state_->errors.clear();
      state_->notices.clear();
      state_->table.ForgetPlans(held);
    }
    const uint32_t asked = loads_asked;
    if (IsOutOfDate()) Update();
    ReleaseLoaders(asked);
    for (const std::string& notice : state_->notices) Notify(notice);
    for (const std::string& error : state_->errors) Fail(error);
  }

  void Update() {
    wire::PlanRequest request{
        state_->patterns, state_->wants_values, 0, !state_->has_whole_plan, {}};
    uint64_t changes = 0;
    {
      const ForkLock held;
      changes = CountModuleChanges(held);
      ForEachModule(held, [&](const auto& module, int) { request.modules.push_back(module); });
    }
    request.is_jvm = IsJvm(request.modules);
    std::erase_if(request.modules,
                  [&](const auto& module) { return state_->table.HasPlanFor(module); });
    if (request.is_jvm != 0 && !request.patterns.empty())
      SendToDaemon(wire::from_agent::TracesJava{});

    wire::Plan plan;
    bool is_answered = true;
    if (!request.patterns.empty() && (request.is_jvm == 0 || NamesLibrary(request.patterns))) {
      if (const char* const obstacle = ObstacleToHooks()) {
        plan.outcomes.push_back(
            {"", std::string("native functions cannot be traced: ") + obstacle});
      } else if (!request.modules.empty()) {
        is_answered = AskForPlan(request, plan);
      }
    }
    if (!is_answered) {
      state_->table.Reconcile(plan.refusals, ForkLock());
      return Notify("native probes wait for the daemon, which does not answer");
    }
    for (const std::string& notice : Apply(request, plan, changes)) Notify(notice);
  }

  // Gives the new notices.
  std::vector<std::string> Apply(const wire::PlanRequest& request, wire::Plan& plan,
                                 uint64_t changes) {
    const ForkLock held;
    state_->module_changes = changes;
    state_->table.Adopt(request.modules, plan, held);
    state_->table.Reconcile(plan.refusals, held);
    std::vector<std::string> notices = Report(plan.refusals);
    if (std::exchange(state_->has_whole_plan, true)) return notices;

    notices.insert(notices.end(), plan.notices.begin(), plan.notices.end());
    for (const wire::ItemOutcome& outcome : plan.outcomes) {
      if (outcome.error.empty()) continue;
      (request.is_jvm != 0 ? notices : state_->errors).push_back(outcome.error);
    }
    return state_->notices = notices;
  }

  State* state_ = nullptr;
};

constinit Tracer tracer;

}  // namespace

void AwaitNewProbes() {
  if (_r_debug.r_state != r_debug::RT_CONSISTENT) return;
  // The loader's lock lets one thread be here. If the last one gave up, so would this.
  const uint32_t served = loads_served;
  if (loads_asked++ != served) return;
  WakeLink();
  const timespec deadline = wire::ToTimespec(wire::SteadyNow() + kLoaderPatience);
  while (loads_served == served &&
         (syscall(SYS_futex, &loads_served, FUTEX_WAIT_BITSET_PRIVATE, served, &deadline, nullptr,
                  FUTEX_BITSET_MATCH_ANY) == 0 ||
          errno != ETIMEDOUT)) {
  }
  if (loads_served == served) {
    RecordNotice(
        "a library was not patched within two seconds of its loading, so its first calls are not "
        "traced");
  }
}

Component& NativeTracer() { return tracer; }

}  // namespace tailfin::agent
