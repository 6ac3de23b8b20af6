#pragma once

#include "tools/analysis/groups.hpp"
#include "tools/analysis/view.hpp"

namespace tailfin::analysis {

// One view for each group of processes, as one table whose first columns name the group.
class GroupedView final : public View {
 public:
  GroupedView(const ViewInfo& info, ViewOptions options, size_t rows_of_group);

  model::Sink& sink() override { return router_; }
  Table MakeTable() const override;

 private:
  ViewOptions options_;
  const size_t rows_of_group_;
  std::map<GroupValues, std::unique_ptr<View>> views_;
  GroupRouter router_;
};

}  // namespace tailfin::analysis
