// The views of the time in which threads do not run: by what they wait for, and by pool.
#include <set>

#include "tools/analysis/samples.hpp"
#include "tools/analysis/view.hpp"

namespace tailfin::analysis {
namespace {

using model::Unit;

// A process's waits are its samples of them. Only if it has none do the JDK's events stand in.
template <class Key, class Sum>
class WaitSums {
 public:
  Sum& Of(const Dictionary& dictionary, const Sample& sample, const Key& key) {
    Sources& sources = by_process_[dictionary.threads[sample.thread].process];
    return (dictionary.measures[sample.measure].name == "wall" ? sources.sampled
                                                               : sources.of_jdk)[key];
  }
  void ForEach(const auto& visit) const {
    for (const auto& [process, sources] : by_process_) {
      for (const auto& [key, sum] : sources.sampled.empty() ? sources.of_jdk : sources.sampled)
        visit(key, sum);
    }
  }

 private:
  struct Sources {
    std::map<Key, Sum> sampled, of_jdk;
  };
  std::map<uint32_t, Sources> by_process_;
};

struct DictionaryOwner {
  Dictionary own;
};

class WaitsView final : public View, private DictionaryOwner, private SampleSink {
 public:
  explicit WaitsView(const ViewOptions& options) : SampleSink(own), options_(options) {}

  model::Sink& sink() override { return *this; }

  Table MakeTable() const override {
    const std::vector<bool> matches = options_.method.MatchStacks(own.tree);
    std::map<std::tuple<MethodId, model::WaitReason, std::string, bool, bool>, Line> lines;
    double whole = 0;
    sums_.ForEach([&](const Key& key, double weight) {
      const auto [stack, wait_id, thread] = key;
      const Wait& wait = own.waits[wait_id];
      if (wait.is_idle && options_.hides_idle.value_or(true)) return;
      whole += weight;
      if (!matches[stack]) return;
      Line& line = lines[{SiteOfWait(own.tree, stack), wait.reason, wait.lock, wait.is_idle,
                          wait.is_pinned}];
      line.total += weight;
      line.threads.emplace(own.threads[thread].process, own.threads[thread].os_id,
                           own.threads[thread].java_id);
      if (!wait.owner.empty()) line.owners[wait.owner] += weight;
    });
    Table table{{{"total", Unit::kNanoseconds},
                 {"share", Unit::kFraction},
                 {"threads"},
                 {"reason"},
                 {"kind"},
                 {"site"},
                 {"lock"},
                 {"owner"}}};
    for (const auto& [key, line] : lines) {
      const auto& [site, reason, lock, is_idle, is_pinned] = key;
      const auto owner =
          std::ranges::max_element(line.owners, {}, [](const auto& entry) { return entry.second; });
      table.rows.push_back({Whole(line.total), Share(line.total, whole), Whole(line.threads.size()),
                            std::string(NameOf(reason)),
                            is_pinned ? "pinned"
                            : is_idle ? "idle"
                                      : "busy",
                            own.tree.method(site).name, lock.empty() ? Cell() : lock,
                            owner == line.owners.end() ? Cell() : owner->first});
    }
    table.SortBy({"total"});
    return table;
  }

 private:
  using Key = std::tuple<NodeId, WaitId, ThreadId>;
  struct Line {
    double total = 0;
    std::set<std::tuple<uint32_t, uint64_t, uint64_t>> threads;
    std::map<std::string, double> owners;
  };

  void Add(const Sample& sample) override {
    if (sample.wait == kNoWait) return;
    sums_.Of(own, sample, {sample.stack, sample.wait, sample.thread}) +=
        static_cast<double>(sample.weight);
  }

  const ViewOptions& options_;
  WaitSums<Key, double> sums_;
};

class PoolsView final : public View, private DictionaryOwner, private SampleSink {
 public:
  explicit PoolsView(const ViewOptions& /*options*/) : SampleSink(own) {}

  model::Sink& sink() override { return *this; }

  Table MakeTable() const override {
    struct Pool {
      std::set<std::pair<uint64_t, uint64_t>> threads;
      double cpu = 0, runnable = 0, waiting = 0, idle = 0;
    };
    std::map<std::pair<uint32_t, std::string>, Pool> pools;
    const auto pool_of = [&](ThreadId id) -> Pool& {
      const Thread& thread = own.threads[id];
      Pool& pool = pools[{thread.process, PoolOf(thread.name)}];
      pool.threads.emplace(thread.os_id, thread.os_id != 0 ? 0 : thread.java_id);
      return pool;
    };
    for (const auto& [thread, time] : cpu_) pool_of(thread).cpu += time;
    for (const auto& [thread, time] : runnable_) pool_of(thread).runnable += time;
    waits_.ForEach([&](const std::pair<ThreadId, bool>& key, double time) {
      Pool& pool = pool_of(key.first);
      (key.second ? pool.idle : pool.waiting) += time;
    });
    constexpr Unit kTime = Unit::kNanoseconds;
    Table table{{{"busy", kTime},
                 {"use", Unit::kFraction},
                 {"cpu", kTime},
                 {"runnable", kTime},
                 {"waiting", kTime},
                 {"idle", kTime},
                 {"threads"},
                 {"pid"},
                 {"pool"}}};
    for (const auto& [key, pool] : pools) {
      const double busy = pool.cpu + pool.runnable + pool.waiting;
      table.rows.push_back({Whole(busy), Share(busy, busy + pool.idle), Whole(pool.cpu),
                            Whole(pool.runnable), Whole(pool.waiting), Whole(pool.idle),
                            Whole(pool.threads.size()), int64_t{own.processes[key.first].pid},
                            key.second});
    }
    table.SortBy({"busy", "idle"});
    return table;
  }

 private:
  void Add(const Sample& sample) override {
    const Measure& measure = own.measures[sample.measure];
    const auto weight = static_cast<double>(sample.weight);
    if (measure.unit != Unit::kNanoseconds) return;
    if (measure.name == "cpu") cpu_[sample.thread] += weight;
    if (measure.name == "runnable") runnable_[sample.thread] += weight;
    if (sample.wait != kNoWait)
      waits_.Of(own, sample, {sample.thread, own.waits[sample.wait].is_idle}) += weight;
  }

  std::map<ThreadId, double> cpu_, runnable_;
  WaitSums<std::pair<ThreadId, bool>, double> waits_;
};

const ViewRegistration<WaitsView> kWaits(
    {"waits", "What threads wait for, and where",
     "no thread with work in hand waits; --idle show adds those without", "wall",
     "--method --idle"});
const ViewRegistration<PoolsView> kPools({"pools", "How each pool of threads spends its time",
                                          "no event in the recording has a thread's time", "", ""});

}  // namespace
}  // namespace tailfin::analysis
