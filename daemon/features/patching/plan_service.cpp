#include "daemon/features/patching/plan_service.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <atomic>
#include <map>
#include <mutex>

#include "common/base/text.hpp"
#include "common/process/symbols/module_store.hpp"
#include "common/settings/settings.hpp"
#include "daemon/features/patching/matching.hpp"
#include "daemon/features/patching/planner.hpp"
#include "daemon/runtime/log.hpp"
#include "daemon/runtime/worker_pool.hpp"

namespace tailfin::daemon {
namespace {

constexpr size_t kMaxRequestSize = 4 << 20;
constexpr size_t kMaxModules = 8192;
constexpr int kMaxPlansAtOnce = 2;  // For one process, whose agent may have given up on the first.
constexpr time_t kPatienceSeconds = 10;

// Whether the recent items of patterns have matched a function, in any process.
class MatchHistory {
 public:
  // Never destroyed, since planning may still run as the daemon exits.
  static MatchHistory& Shared() {
    static auto* const history = new MatchHistory;
    return *history;
  }

  void NoteJvm() {
    const std::lock_guard lock(mutex_);
    last_jvm_ = model::Now();
  }

  void Note(pid_t pid, const std::vector<wire::ItemOutcome>& outcomes) {
    const std::lock_guard lock(mutex_);
    for (const wire::ItemOutcome& outcome : outcomes) {
      if (items_.size() == kMaxItems && !items_.contains(outcome.item)) {
        items_.erase(std::ranges::min_element(
            items_, {}, [](const auto& item) { return item.second.last_asked; }));
      }
      History& history = items_[outcome.item];
      history.last_asked = model::Now();
      if (outcome.error.empty()) {
        history.last_match = history.last_asked;
        continue;
      }
      if (history.misses.size() == kMaxMisses) {
        history.misses.erase(std::ranges::max_element(
            history.misses, {}, [](const auto& miss) { return miss.second.first; }));
      }
      history.misses[pid] = {history.last_asked, outcome.error};
    }
  }

  std::string FindUnmatched(pid_t pid, model::Nanos since) {
    const std::lock_guard lock(mutex_);
    for (const auto& [item, history] : items_) {
      const auto miss = history.misses.find(pid);
      if (miss != history.misses.end() && miss->second.first >= since &&
          history.last_match < since && last_jvm_ < since) {
        return miss->second.second;
      }
    }
    return "";
  }

 private:
  static constexpr size_t kMaxItems = 256;
  // Past this the newest makes way, so that the first process of a long run is remembered.
  static constexpr size_t kMaxMisses = 256;

  struct History {
    model::Nanos last_asked = 0;
    model::Nanos last_match = 0;
    std::map<pid_t, std::pair<model::Nanos, std::string>> misses;
  };

  std::mutex mutex_;
  std::map<std::string, History> items_;
  model::Nanos last_jvm_ = 0;
};

std::shared_ptr<const symbols::Module> OpenModule(const symbols::TargetFiles& files,
                                                  const wire::LoadedModule& loaded,
                                                  const std::vector<symbols::Mapping>& mappings) {
  symbols::ModuleStore& store = symbols::ModuleStore::Shared();
  // A process that has changed its user hides its mappings.
  if (mappings.empty()) return store.OpenNamed(files, loaded.path, loaded.build_id);
  const auto code = std::ranges::find_if(mappings, [&](const symbols::Mapping& mapping) {
    return mapping.IsModuleCode() && mapping.Contains(loaded.code_address);
  });
  auto module = code == mappings.end() ? nullptr : store.OpenMapped(files, *code, mappings);
  if (module && module->build_id() == loaded.build_id) return module;
  // It has been unloaded since the agent asked, and the plan will serve when it comes back.
  return loaded.build_id.empty() ? nullptr : store.OpenNamed(files, loaded.path, loaded.build_id);
}

bool IsWithinLimits(const wire::PlanRequest& request) {
  size_t size = 0;
  for (const std::string& pattern : request.patterns) size += pattern.size() + 1;
  return size <= settings::kMaxOptionsSize && request.modules.size() <= kMaxModules;
}

// No error to the agent, since the library may come; but `run` says so if it never does.
std::vector<wire::ItemOutcome> WaitingItems(const wire::PlanRequest& request,
                                            const std::vector<patching::SearchedModule>& modules) {
  std::vector<wire::ItemOutcome> waiting;
  for (const std::string& pattern : request.patterns) {
    for (const wire::FunctionGlob& glob : wire::SplitFunctionPattern(pattern)) {
      const auto has_it = [&](const auto& module) {
        return patching::LooksInto(glob, module.file_name);
      };
      if (glob.excludes || glob.library.find('/') != std::string_view::npos ||
          std::ranges::any_of(modules, has_it))
        continue;
      waiting.push_back(
          {std::string(glob.text),
           fmt::format("'{}' matches no function; no process has loaded a {} that has it",
                       Printable(glob.text), Printable(glob.library))});
    }
  }
  return waiting;
}

void Serve(symbols::TargetFiles files, const Descriptor& socket) {
  const pid_t pid = files.pid();
  wire::SetPatience(socket.get(), kPatienceSeconds);
  wire::PlanRequest request;
  if (!wire::ReceiveWhole(socket.get(), kMaxRequestSize, request) || !IsWithinLimits(request))
    return;
  const std::vector<symbols::Mapping> mappings = symbols::ReadMappings(files);
  files.Refresh();
  std::vector<patching::SearchedModule> modules;
  for (const wire::LoadedModule& loaded : request.modules) {
    const auto module = OpenModule(files, loaded, mappings);
    modules.push_back({loaded.path.substr(loaded.path.rfind('/') + 1),
                       module ? patching::FunctionIndex::Of(module) : nullptr});
  }
  wire::Plan plan = patching::MakePlan(request, modules);
  MatchHistory::Shared().Note(pid, plan.outcomes);
  if (request.has_all_modules != 0)
    MatchHistory::Shared().Note(pid, WaitingItems(request, modules));
  wire::SendWhole(socket.get(), plan);
}

class PlanService final : public Contributor {
 public:
  explicit PlanService(symbols::TargetFiles files) : files_(std::move(files)) {}

  void Receive(const wire::from_agent::Message& message, const Descriptor& descriptor) override {
    if (std::holds_alternative<wire::from_agent::TracesJava>(message)) {
      MatchHistory::Shared().NoteJvm();
    }
    if (!std::holds_alternative<wire::from_agent::WantsPlan>(message) || !descriptor) return;
    // A process that we never saw may have another root than the one that we would use.
    if (!files_.was_seen() || *plans_ == kMaxPlansAtOnce) return;
    ++*plans_;
    const auto socket = std::make_shared<Descriptor>(fcntl(descriptor.get(), F_DUPFD_CLOEXEC, 0));
    WorkerPool::ForProcessFiles().Post([files = files_, plans = plans_, socket] {
      try {
        Serve(files, *socket);
      } catch (const std::exception& error) {
        LogWarning("patches cannot be planned", {{"pid", files.pid()}, {"cause", error.what()}});
      }
      --*plans;
    });
  }

 private:
  const symbols::TargetFiles files_;
  // Receive counts up, and each plan counts down as it ends.
  const std::shared_ptr<std::atomic<int>> plans_ = std::make_shared<std::atomic<int>>(0);
};

}  // namespace

std::shared_ptr<Contributor> MakePlanService(const StreamContext& context) {
  return context.memory ? std::make_shared<PlanService>(context.files) : nullptr;
}

std::string FindUnmatchedItem(pid_t pid, model::Nanos since) {
  return MatchHistory::Shared().FindUnmatched(pid, since);
}

}  // namespace tailfin::daemon
