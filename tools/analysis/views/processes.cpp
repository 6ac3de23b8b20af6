#include <set>

#include "tools/analysis/coverage.hpp"
#include "tools/analysis/groups.hpp"
#include "tools/analysis/view.hpp"

namespace tailfin::analysis {
namespace {

// With --group-by it sums the processes of each group, where other views give a table for each.
class ProcessesView final : public View, private model::Sink {
 public:
  explicit ProcessesView(const ViewOptions& options)
      : is_grouped_(!options.group_by.empty()),
        keys_(is_grouped_ ? options.group_by
                          : std::vector<std::string>{"pid", "parent", "name", "service", "host"}) {}

  model::Sink& sink() override { return *this; }

  Table MakeTable() const override {
    Table table{{{"cpu", model::Unit::kNanoseconds}, {"share", model::Unit::kFraction}}};
    if (is_grouped_) table.columns.push_back({"processes"});
    for (const std::string& key : keys_) table.columns.push_back({key});
    double total = 0;
    for (const auto& [values, group] : groups_) total += static_cast<double>(group.cpu.All().total);
    for (const auto& [values, group] : groups_) {
      const model::Nanos cpu = group.cpu.All().total;
      Row& row = table.rows.emplace_back(Row{cpu, Share(static_cast<double>(cpu), total)});
      if (is_grouped_) row.push_back(Whole(group.processes.size()));
      for (size_t at = 0; at < keys_.size(); ++at) {
        const bool is_number = !is_grouped_ && at < 2;
        row.push_back(values[at].empty() ? Cell()
                      : is_number        ? Cell(std::stol(values[at]))
                                         : Cell(values[at]));
      }
    }
    table.SortBy({"cpu"});
    return table;
  }

 private:
  struct Group {
    Coverage cpu;
    std::set<std::pair<std::string, uint32_t>> processes;
  };

  void BeginChunk(const model::Chunk& chunk) override {
    model::Process process = chunk.process;
    // A label may have the name of one of these columns.
    if (!is_grouped_) {
      std::erase_if(process.labels,
                    [](const auto& label) { return label.first != settings::kServiceLabel; });
    }
    present_ = &groups_[GroupOf(keys_, process)];
    present_->processes.emplace(process.host, process.pid);
  }
  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    present_->cpu.Write(chunk, batch);
  }

  const bool is_grouped_;
  const std::vector<std::string> keys_;
  std::map<GroupValues, Group> groups_;
  Group* present_ = nullptr;
};

const ViewRegistration<ProcessesView> kProcesses({"processes",
                                                  "The CPU time of each process, or of each group",
                                                  "the recording has no process", "",
                                                  "--group-by"});

}  // namespace
}  // namespace tailfin::analysis
