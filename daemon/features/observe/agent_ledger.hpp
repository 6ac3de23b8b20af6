// Makes the weights of an agent's samples add up to the kernel's count of the process's CPU time.
//
// A timer's sample weighs what it stands for on average, so the sum strays to both sides. Weights
// that would pass the count are lowered before they are written. Time that no sample has come for
// becomes `[not sampled]`. The sums are kept in the shared memory, where the next daemon finds
// them.
#pragma once

#include <mutex>

#include "daemon/features/observe/cpu_ledger.hpp"
#include "daemon/features/observe/observations.hpp"
#include "daemon/ingest/shared_memory.hpp"

namespace tailfin::daemon {

// Any thread may call it. A `reading` is of the process's CPU clock, if that is still there.
class AgentLedger {
 public:
  using Reading = std::optional<model::Nanos>;

  // A new stream counts from `start`, or else from where its agent says.
  AgentLedger(wire::Header& header, Reading start);

  // The agent samples at this interval from now on, or with 0 not at all. `is_selective` says that
  // the settings leave some threads out. Gives the last reading that counts if counting stops here.
  Reading Configure(model::Nanos interval, bool is_selective, Reading reading);
  // While counting is stopped: the time up to this reading is counted elsewhere, or not at all.
  void SkipTo(model::Nanos reading);
  // Gives the stream's last reading, unless counting had stopped.
  Reading End(Reading reading);
  // The reading, or the agent's note of it if the process has gone or become another program.
  Reading Correct(Reading reading) const;

  // The calls of this group come in each pass, in this order.
  void BeginPass(Reading reading);
  // For each block of the agent's events. `read` is called only if it has samples.
  void Weigh(OpenChunk& chunk, ProgressLog& log, const std::function<Reading()>& read);
  // Only if all that the agent had committed has been drained.
  void Settle(Phase phase, Observations& out);

  void ForEachProgress(const std::function<void(wire::Progress&)>& visit) const {
    visit(sums_.weighed);
  }

 private:
  model::Nanos Accounted() const;
  void SkipLocked(model::Nanos reading);
  model::Nanos ChooseUnsampled(Phase phase, model::Nanos count);

  wire::Header& header_;
  wire::CpuSums& sums_;

  std::mutex mutex_;  // Guards the rest, and `sums_`.
  model::Nanos interval_ = 0;
  bool is_selective_ = false;
  bool is_configured_ = false;
  Reading stopped_at_;
  bool was_stopped_before_pass_ = false;
  bool has_settled_stop_ = false;
  Reading count_before_drain_;
  bool has_new_samples_ = false;
  model::Nanos stackless_ = 0;
  model::Nanos next_report_ = 0;  // On the steady clock.
  DumpPacer pacer_;
};

}  // namespace tailfin::daemon
