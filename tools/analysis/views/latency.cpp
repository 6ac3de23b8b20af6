#include "tools/analysis/durations.hpp"
#include "tools/analysis/view.hpp"

namespace tailfin::analysis {
namespace {

class LatencyView final : public View {
 public:
  explicit LatencyView(const ViewOptions& options) : pattern_(options.method) {}

  model::Sink& sink() override { return durations_; }

  Table MakeTable() const override {
    Table table{{{"count"}}};
    for (const char* name : {"total", "mean", "p50", "p90", "p99", "p999", "max"}) {
      table.columns.push_back({name, model::Unit::kNanoseconds});
    }
    table.columns.push_back({"name"});
    for (const auto& [subject, times] : durations_.subjects()) {
      // The JDK gives many types a duration that it never sets.
      if (times.max() == 0 || !pattern_.Matches(subject.name(), subject.library)) continue;
      table.rows.push_back({Whole(times.count()), Whole(times.total()), Whole(times.mean()),
                            times.Quantile(0.5), times.Quantile(0.9), times.Quantile(0.99),
                            times.Quantile(0.999), times.max(), subject.name()});
    }
    table.SortBy({"total"});
    return table;
  }

 private:
  const NamePattern& pattern_;
  Durations durations_;
};

const ViewRegistration<LatencyView> kLatency(
    {"latency", "Percentiles of traced calls and of events that have a duration",
     "no matching event has a duration", "trace"});

}  // namespace
}  // namespace tailfin::analysis
