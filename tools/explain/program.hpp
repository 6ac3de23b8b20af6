// All that the rules know of one program: a JVM, or the native processes that share a name, such as
// the backends of a database.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/analysis/collections.hpp"
#include "tools/analysis/endings.hpp"
#include "tools/analysis/history.hpp"
#include "tools/analysis/thread_states.hpp"
#include "tools/explain/finding.hpp"
#include "tools/explain/stacks.hpp"
#include "tools/explain/vitals.hpp"

namespace tailfin::explain {

using analysis::LengthOf;
using analysis::Whole;
using Row = analysis::History::Row;
using Rows = std::vector<const Row*>;

inline constexpr double kSecond = model::kSecond;

struct Process {
  const Vitals& vitals;
  analysis::Ending ending;
  std::vector<analysis::Collections::Held> holds;
  const analysis::ThreadReport* threads = nullptr;  // At its last moment.
  NodeId crash_stack = analysis::kRoot, exhaustion_stack = analysis::kRoot;
};

struct Identity {
  analysis::ThreadId thread;  // The same for all entries of one thread.
  uint32_t pool;
};

struct Program {
  const analysis::Dictionary& dictionary;
  const Stacks& stacks;
  const std::vector<Identity>& identities;  // By thread.
  std::string name = {};
  std::vector<Process> processes = {};
  model::TimeRange range = model::TimeRange::Empty();
  Rows cpu = {}, runnable = {}, idle = {}, allocations = {}, live = {}, exceptions = {};
  Rows waits = {};  // Of threads that have work in hand.
  // The last trigger, or else a bad end. Its text follows "before".
  std::optional<Mark> alarm = {};
  double cores_of_all = 0;  // That all programs of the recording use, on average.

  const analysis::Wait& WaitOf(const Row& row) const { return dictionary.waits[row.wait]; }
  analysis::ThreadId IdOf(const Row& row) const { return identities[row.thread].thread; }
  uint32_t PoolOf(const Row& row) const { return identities[row.thread].pool; }
  const analysis::Thread& ThreadOf(const Row& row) const { return dictionary.threads[IdOf(row)]; }

  // 0 if it has several.
  uint32_t pid() const;
  // The last seconds before the alarm, or before the end.
  model::TimeRange Lately() const;
  // The stretch in which the rows weigh most. If they are steady, it is all of their time.
  model::TimeRange Busiest(const Rows& rows) const;
  // Adds a sentence if the rows weighed far more just before the alarm than earlier, and then ranks
  // the finding higher.
  void CompareWithEarlier(const Rows& rows, Finding& finding) const;
  // The CPU time of the program's own threads.
  StackWeights OwnCpu(model::TimeRange window) const;
};

double Sum(const Rows& rows, model::TimeRange window = {});
StackWeights SumByStack(const Rows& rows, model::TimeRange window = {});
Rows Select(const Rows& rows, const auto& is_wanted) {
  Rows chosen;
  for (const Row* row : rows) {
    if (is_wanted(*row)) chosen.push_back(row);
  }
  return chosen;
}

// Each file in rules/ ends with one of these.
struct RuleRegistration {
  using Rule = void (*)(const Program& program, std::vector<Finding>& findings);
  explicit RuleRegistration(Rule rule) noexcept { All().push_back(rule); }
  static std::vector<Rule>& All();
};

}  // namespace tailfin::explain
