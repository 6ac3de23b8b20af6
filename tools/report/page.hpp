// The report: one HTML file that needs nothing else.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/base/output_file.hpp"
#include "tools/analysis/code_tables.hpp"
#include "tools/analysis/coverage.hpp"
#include "tools/analysis/history.hpp"
#include "tools/analysis/slowest_calls.hpp"
#include "tools/analysis/verdict.hpp"
#include "tools/explain/explainer.hpp"

namespace tailfin::report {

// What the page shows of one recording.
struct Side {
  static constexpr size_t kMostCalls = 5000;

  Side(const std::string& path, analysis::Dictionary& dictionary)
      : name(path.substr(path.rfind('/') + 1)),
        history(dictionary),
        calls(dictionary, kMostCalls) {}

  std::string name;
  analysis::History history;
  analysis::Losses losses;
  analysis::Coverage coverage;
  analysis::SlowestCalls calls;
  explain::Explainer explainer;
  analysis::CodeCounts code;
  analysis::SampledCalls sampled_calls{&code};
  analysis::Tee sink{
      {&history, &losses, &coverage, &calls, &explainer.sink(), &code, &sampled_calls}};
};

// One side, or a base and a new side that share a Dictionary. Their sinks have finished.
void WritePage(const std::vector<Side*>& sides, const std::vector<analysis::Verdict>& verdicts,
               Output& output);

std::unique_ptr<model::Sink> MakeWriter(Output& output);

}  // namespace tailfin::report
