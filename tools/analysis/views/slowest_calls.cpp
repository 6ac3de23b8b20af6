#include "tools/analysis/slowest_calls.hpp"

#include "tools/analysis/view.hpp"

namespace tailfin::analysis {
namespace {

constexpr size_t kMostRows = 1000;

Cell TextOrNull(const std::string& text) { return text.empty() ? Cell() : Cell(text); }

class SlowestCallsView final : public View {
 public:
  explicit SlowestCallsView(const ViewOptions& options)
      : calls_(dictionary_, kMostRows, options.method) {}

  model::Sink& sink() override { return calls_; }

  Table MakeTable() const override {
    Table table{{{"duration", model::Unit::kNanoseconds},
                 {"time", model::Unit::kTimestamp},
                 {"pid"},
                 {"thread"},
                 {"method"},
                 {"outcome"},
                 {"traceId"},
                 {"arguments"}}};
    for (const SlowestCalls::Call& call : calls_.calls()) {
      const Thread& thread = dictionary_.threads[call.thread];
      table.rows.push_back({call.duration, call.start,
                            int64_t{dictionary_.processes[thread.process].pid}, thread.name,
                            dictionary_.tree.method(call.method).name,
                            call.outcome.empty() ? "returned" : call.outcome,
                            TextOrNull(call.trace_id), TextOrNull(call.arguments)});
    }
    table.SortBy({"duration"});
    return table;
  }

 private:
  Dictionary dictionary_;
  SlowestCalls calls_;
};

const ViewRegistration<SlowestCallsView> kSlowestCalls(
    {"slowest-calls", "The 1,000 longest traced calls, with those that have not returned",
     "no matching call was traced", "trace"});

}  // namespace
}  // namespace tailfin::analysis
