// The views of --profile.
#include "tools/analysis/code_tables.hpp"
#include "tools/analysis/tee.hpp"
#include "tools/analysis/view.hpp"

namespace tailfin::analysis {
namespace {

template <Table (*kTabulate)(const CodeCounts&, const NamePattern&)>
class CodeView final : public View {
 public:
  explicit CodeView(const ViewOptions& options) : pattern_(options.method) {}

  model::Sink& sink() override { return counts_; }
  Table MakeTable() const override { return kTabulate(counts_, pattern_); }

 private:
  const NamePattern& pattern_;
  CodeCounts counts_;
};

class CallGraphView final : public View {
 public:
  explicit CallGraphView(const ViewOptions& options) : pattern_(options.method) {}

  model::Sink& sink() override { return both_; }
  Table MakeTable() const override { return CallGraphTable(counts_, sampled_, pattern_); }

 private:
  const NamePattern& pattern_;
  CodeCounts counts_;
  SampledCalls sampled_;
  Tee both_{{&counts_, &sampled_}};
};

constexpr const char* kNoCounts = "nothing of this kind was counted in a matching method";

const ViewRegistration<CodeView<InvocationTable>> kInvocations(
    {"invocations", "How often each profiled method was called", kNoCounts, "profile"});
const ViewRegistration<CodeView<BranchTable>> kBranches(
    {"branches", "Which way branches went, from the most divided", kNoCounts, "profile"});
const ViewRegistration<CodeView<SwitchTable>> kSwitches(
    {"switches", "How often each case of a switch was chosen", kNoCounts, "profile"});
const ViewRegistration<CodeView<LoopTable>> kLoops({"loops", "How often each loop went round",
                                                    kNoCounts, "profile"});
const ViewRegistration<CodeView<CallSiteTable>> kCallSites(
    {"call-sites", "The receivers of virtual calls, from the most megamorphic", kNoCounts,
     "profile"});
const ViewRegistration<CodeView<TypeCheckTable>> kTypeChecks(
    {"type-checks", "The classes seen at casts and instanceof", kNoCounts, "profile"});
const ViewRegistration<CallGraphView> kCallGraph(
    {"call-graph", "Calls between Java methods by line, counted and sampled", kNoCounts,
     "profile"});

}  // namespace
}  // namespace tailfin::analysis
