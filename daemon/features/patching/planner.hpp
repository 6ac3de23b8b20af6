// Turns a pattern into patches. It reads only files; the agent checks the plan against its memory.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "daemon/features/patching/function_index.hpp"
#include "format/wire/patch_plan.hpp"

namespace tailfin::patching {

struct SearchedModule {
  std::string file_name;                       // As the process loaded it, without the folder.
  std::shared_ptr<const FunctionIndex> index;  // Null if it cannot be read.
};

// `modules` stand for those of the request.
wire::Plan MakePlan(const wire::PlanRequest& request, const std::vector<SearchedModule>& modules);

}  // namespace tailfin::patching
