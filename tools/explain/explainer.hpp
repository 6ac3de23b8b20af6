// From a recording's events to its findings. docs/explain.md describes the rules.
#pragma once

#include <vector>

#include "tools/analysis/coverage.hpp"
#include "tools/analysis/losses.hpp"
#include "tools/analysis/tee.hpp"
#include "tools/explain/program.hpp"

namespace tailfin::explain {

class Explainer {
 public:
  model::Sink& sink() { return sink_; }

  // Call it once the sink has finished. The most important comes first.
  std::vector<Finding> Explain() const;

  const VitalsSink& vitals() const { return vitals_; }
  const analysis::Endings& endings() const { return endings_; }
  const analysis::Collections& collections() const { return collections_; }

 private:
  class Samples final : public analysis::History {
    using History::History;
    bool Wants(const model::EventType& type, const exports::Measure& weighing) const override;
  };

  std::vector<Program> ListPrograms(
      const Stacks& stacks, const std::vector<Identity>& identities,
      const std::map<uint32_t, analysis::ThreadReport>& threads) const;
  void TellOfBlindSpots(const std::vector<Program>& programs, std::vector<Finding>& findings) const;

  analysis::Dictionary dictionary_;
  Samples samples_{dictionary_};
  VitalsSink vitals_;
  analysis::Collections collections_;
  analysis::Endings endings_;
  analysis::ThreadStates threads_{std::nullopt};
  analysis::Losses losses_;
  analysis::Coverage coverage_;
  analysis::Tee sink_{
      {&samples_, &vitals_, &collections_, &endings_, &threads_, &losses_, &coverage_}};
};

}  // namespace tailfin::explain
