// The part of observing a process that reads its files and its memory, and so may take any time.
// It is a Job on the pool for files, and nobody waits for it without a limit.
#pragma once

#include <mutex>

#include "daemon/features/observe/hub.hpp"
#include "daemon/features/observe/sample_reader.hpp"
#include "daemon/features/observe/wall_sampler.hpp"
#include "daemon/runtime/job.hpp"

namespace tailfin::daemon {

class ObserverJob : public std::enable_shared_from_this<ObserverJob> {
 public:
  ObserverJob(symbols::TargetFiles files, std::shared_ptr<Hub> hub,
              std::shared_ptr<Program> program);

  const ProcessThreads& process() const { return process_; }
  // Only the samplers that this job runs may use it.
  Runtimes& runtimes() { return runtimes_; }

  // From now on it reads the program's queue.
  void Listen();
  void SetWall(std::shared_ptr<WallSampler> wall);
  // For a sampler that is dormant: the process has run, or its waits should be written now.
  void RouseWall(bool reports_all);
  // Opens the files of new mappings, which may be deleted before a stack first needs them.
  void HoldModules();
  // Asks for everything so far to be among the observations. False if there is nothing to wait for.
  bool RequestSettling(SampleReader::Settling settling, bool has_ended, std::optional<Fault> fault);
  bool HasSettled();
  // For a job that has not settled in time, as its stream ends.
  void CountUnreadAsLost();

  void AddNotice(const std::string& message);
  Observations TakeObservations();

 private:
  // What the next run is to do.
  struct Orders {
    bool reads_queue = false;
    std::shared_ptr<WallSampler> wall;
    std::optional<Fault> fault;
    bool holds_modules = false;
    bool reports_waits = false;
    uint64_t settlings = 0;
    SampleReader::Settling settling =
        SampleReader::Settling::kNone;  // The last that was asked for.
  };

  void WakeLocked();
  void MakeJob();
  // These give the time of the next run.
  model::Nanos Run();
  model::Nanos Work(const Orders& orders, bool settles, Observations& found);
  void SampleWaits(const Orders& orders, bool settles, Observations& found);
  void PollCpuTime();

  const symbols::TargetFiles files_;
  const std::shared_ptr<Hub> hub_;
  const std::shared_ptr<Program> program_;
  const ProcessThreads process_;

  // The job's own. Until it has been woken or has run, `mutex_` guards the reader.
  std::optional<symbols::ProcessUnwinder> unwinder_;
  Runtimes runtimes_{files_};
  std::optional<SampleWalker> walker_;
  std::optional<SampleReader> reader_;
  std::shared_ptr<WallSampler> wall_;
  model::Nanos next_poll_ = 0;
  model::Nanos poll_interval_ = 0;
  RunDetector run_detector_{files_.pid()};
  model::Nanos last_woken_ = 0;

  std::mutex mutex_;          // Guards the rest.
  std::shared_ptr<Job> job_;  // Null until there is work.
  Orders orders_;
  bool is_woken_ = false;
  bool has_run_ = false;  // The job, at all.
  bool is_wall_dormant_ = false;
  bool is_wall_roused_ = false;  // Since the last run began.
  uint64_t settlings_done_ = 0;
  std::optional<std::weak_ptr<const symbols::CodeMap>> held_code_;
  Observations ready_;
};

}  // namespace tailfin::daemon
