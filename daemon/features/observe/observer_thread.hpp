// The part of observing a process that reads its files and its memory, and so may take any time.
// Its thread exists only while there is work, and nobody waits for it without a limit.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "daemon/features/observe/hub.hpp"
#include "daemon/features/observe/sample_reader.hpp"
#include "daemon/features/observe/wall_sampler.hpp"

namespace tailfin::daemon {

class ObserverThread : public std::enable_shared_from_this<ObserverThread> {
 public:
  ObserverThread(symbols::TargetFiles files, std::shared_ptr<Hub> hub,
                 std::shared_ptr<Program> program);

  const ProcessThreads& process() const { return process_; }

  // From now on it reads the program's queue.
  void Listen();
  void SetWall(std::shared_ptr<WallSampler> wall);
  // Opens the files of new mappings, which may be deleted before a stack first needs them.
  void HoldModules();
  // Waits until everything so far is among the observations, or `patience` has passed.
  void Settle(std::chrono::milliseconds patience, bool is_final, std::optional<Fault> fault);
  void Stop();

  void AddNotice(const std::string& message);
  Observations TakeObservations();
  // For those that could not be written.
  void GiveBack(const Observations& taken);

 private:
  // What the thread is to do next.
  struct Orders {
    bool reads_queue = false;
    std::shared_ptr<WallSampler> wall;
    std::optional<Fault> fault;
    bool holds_modules = false;
    uint64_t settlings = 0;
  };

  void WakeLocked();
  void Run();
  // Gives the time until it should be called again, if there is one.
  std::optional<model::Nanos> Work(const Orders& orders, bool settles, Observations& found);

  const symbols::TargetFiles files_;
  const std::shared_ptr<Hub> hub_;
  const std::shared_ptr<Program> program_;
  const ProcessThreads process_;

  // The thread's own.
  std::optional<symbols::ProcessUnwinder> unwinder_;
  std::optional<SampleReader> reader_;
  std::shared_ptr<WallSampler> wall_;
  model::Nanos next_poll_ = 0;

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable woken_, settled_;
  Orders orders_;
  bool has_work_ = false;
  bool is_running_ = false;
  bool has_ever_run_ = false;
  bool stops_ = false;
  uint64_t settlings_done_ = 0;
  std::optional<std::weak_ptr<const symbols::CodeMap>> held_code_;
  Observations ready_;
};

}  // namespace tailfin::daemon
