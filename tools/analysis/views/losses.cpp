#include "tools/analysis/losses.hpp"

#include "tools/analysis/view.hpp"

namespace tailfin::analysis {
namespace {

class LossesView final : public View {
 public:
  explicit LossesView(const ViewOptions& /*options*/) {}

  model::Sink& sink() override { return losses_; }

  Table MakeTable() const override {
    struct Sum {
      uint64_t events = 0, gaps = 0, bytes = 0;
      model::TimeRange range = model::TimeRange::Empty();
    };
    std::map<std::pair<uint32_t, std::string>, Sum> sums;
    for (const Loss& loss : losses_.all()) {
      Sum& sum = sums[{loss.pid, loss.cause}];
      sum.events += loss.events;
      sum.gaps += loss.events == 0 ? 1 : 0;
      sum.bytes += loss.bytes;
      sum.range.Extend(loss.range);
    }
    Table table{{{"events"},
                 {"gaps"},
                 {"bytes", model::Unit::kBytes},
                 {"from", model::Unit::kTimestamp},
                 {"to", model::Unit::kTimestamp},
                 {"pid"},
                 {"cause"}}};
    for (const auto& [key, sum] : sums) {
      table.rows.push_back({Whole(sum.events), Whole(sum.gaps), Whole(sum.bytes), sum.range.from,
                            sum.range.to, int64_t{key.first}, key.second});
    }
    table.SortBy({"events", "gaps"});
    return table;
  }

 private:
  Losses losses_;
};

const ViewRegistration<LossesView> kLosses({"losses", "What could not be kept, when and why",
                                            "nothing was lost", "", ""});

}  // namespace
}  // namespace tailfin::analysis
