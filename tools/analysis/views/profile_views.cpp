// The views that sum up samples: by method, by call, and by thread.
#include <fmt/core.h>

#include "common/base/error.hpp"
#include "common/base/text.hpp"
#include "tools/analysis/hot_methods.hpp"
#include "tools/analysis/view.hpp"

namespace tailfin::analysis {
namespace {

using model::Unit;

class ProfileView : public View {
 public:
  explicit ProfileView(const ViewOptions& options) : options_(options) {}

  model::Sink& sink() override { return profile_; }

  Table MakeTable() const override {
    const auto measure = profile_.Find(options_.measure);
    if (measure) return Tabulate(profile_.sums(*measure), dictionary_.measures[*measure].unit);
    if (options_.measure.empty()) return Tabulate({}, Unit::kNone);
    throw Error(fmt::format("--by '{}': the recording has no such samples; it has: {}",
                            options_.measure, profile_.ListMeasures()),
                ExitStatus::kUsage);
  }

  std::string Note() const override {
    const auto id = options_.measure.empty() ? profile_.Find("") : std::nullopt;
    if (!id || dictionary_.measures[*id].name == "cpu") return "";
    return fmt::format("there are no CPU samples, so these are sums of {}; --by chooses another",
                       Printable(dictionary_.measures[*id].name));
  }

 protected:
  virtual Table Tabulate(const Sums& sums, Unit unit) const = 0;

  const ViewOptions& options_;
  Dictionary dictionary_;
  Profile profile_{dictionary_, options_.hides_idle.value_or(false)};
};

class HotMethodsView final : public ProfileView {
 public:
  using ProfileView::ProfileView;

 private:
  Table Tabulate(const Sums& sums, Unit unit) const override {
    return HotMethods(dictionary_.tree, sums, unit, options_.method);
  }
};

enum class Neighbour { kCaller, kCallee };

template <Neighbour neighbour>
class CallsView final : public ProfileView {
 public:
  using ProfileView::ProfileView;

 private:
  struct Call {
    Tally tally;
    NodeId counted_for = kRoot;  // A call that recurs in a stack counts once.
  };

  Table Tabulate(const Sums& sums, Unit unit) const override {
    const CallTree& tree = dictionary_.tree;
    const std::vector<MethodSums> methods = SumByMethod(tree, sums);
    Table table{{{"total", unit},
                 {"share", Unit::kFraction},
                 {"samples"},
                 {"method"},
                 {neighbour == Neighbour::kCaller ? "caller" : "callee"}}};
    for (const auto& [ends, call] : SumCalls(sums)) {
      table.rows.push_back(
          {Whole(call.tally.weight), Share(call.tally.weight, methods[ends.first].total.weight),
           Whole(call.tally.samples), tree.method(ends.first).name, tree.method(ends.second).name});
    }
    table.SortBy({"total"});
    return table;
  }

  // By the method that was asked about and its neighbour.
  std::map<std::pair<MethodId, MethodId>, Call> SumCalls(const Sums& sums) const {
    const CallTree& tree = dictionary_.tree;
    std::vector<bool> is_wanted(tree.method_count());
    for (MethodId id = 1; id < tree.method_count(); ++id) {
      is_wanted[id] = options_.method.Matches(tree.method(id).name, tree.method(id).library);
    }
    std::map<std::pair<MethodId, MethodId>, Call> calls;
    for (const auto& [stack, tally] : sums.by_stack) {
      for (NodeId node = stack; tree.parent(node) != kRoot; node = tree.parent(node)) {
        std::pair ends(tree.method_of(node), tree.method_of(tree.parent(node)));
        if (neighbour == Neighbour::kCallee) std::swap(ends.first, ends.second);
        if (!is_wanted[ends.first]) continue;
        Call& call = calls[ends];
        if (std::exchange(call.counted_for, stack) != stack) call.tally += tally;
      }
    }
    return calls;
  }
};

class ThreadsView final : public ProfileView {
 public:
  using ProfileView::ProfileView;

 private:
  Table Tabulate(const Sums& sums, Unit unit) const override {
    std::map<ThreadId, uint64_t> events;
    for (const auto& [measure, of_measure] : profile_.all_sums()) {
      for (const auto& [thread, tally] : of_measure.by_thread) events[thread] += tally.samples;
    }
    Table table{{{"total", unit},
                 {"share", Unit::kFraction},
                 {"samples"},
                 {"events"},
                 {"pid"},
                 {"tid"},
                 {"thread"}}};
    for (const auto& [id, count] : events) {
      const Thread& thread = dictionary_.threads[id];
      const Tally tally = sums.by_thread.contains(id) ? sums.by_thread.at(id) : Tally();
      table.rows.push_back({Whole(tally.weight), Share(tally.weight, sums.total.weight),
                            Whole(tally.samples), Whole(count),
                            int64_t{dictionary_.processes[thread.process].pid}, Whole(thread.os_id),
                            thread.name});
    }
    table.SortBy({"total", "events"});
    return table;
  }
};

constexpr const char* kNoSamples = "no sample matches";

const ViewRegistration<HotMethodsView> kHotMethods({"hot-methods", "Where the time goes, by method",
                                                    kNoSamples, "cpu", "--method --by --idle"});
const ViewRegistration<CallsView<Neighbour::kCaller>> kCallers(
    {"callers", "Who calls the methods of --method", kNoSamples, "cpu", "--method --by --idle"});
const ViewRegistration<CallsView<Neighbour::kCallee>> kCallees(
    {"callees", "What the methods of --method call", kNoSamples, "cpu", "--method --by --idle"});
const ViewRegistration<ThreadsView> kThreads({"threads", "Where the time goes, by thread",
                                              "no event in the recording belongs to a thread", "",
                                              "--by --idle"});

}  // namespace
}  // namespace tailfin::analysis
