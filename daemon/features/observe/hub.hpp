// The one reader of the daemon's perf events. It follows processes through their forks, execs and
// mappings, and puts each sample in the queue of the Program that was running.
//
// It never opens a file of a process, so a file system that hangs stalls no other's samples. Any
// thread may call it, and each call first catches up with the kernel.
#pragma once

#include <thread>
#include <unordered_map>
#include <unordered_set>

#include "daemon/features/observe/last_reading.hpp"
#include "daemon/features/observe/program.hpp"
#include "daemon/features/observe/samplers.hpp"

namespace tailfin::daemon {

class Hub {
 public:
  enum class Use : uint8_t {
    kSampled,   // From outside.
    kByAgent,   // It samples itself, and its forked children are expected to.
    kIgnored,   // It is only on the way to programs that are recorded.
    kDetached,  // Its forked children are too.
  };

  // `on_news` is called once TakeNews has something, on any thread and under the hub's lock.
  explicit Hub(std::function<void()> on_news) : on_news_(std::move(on_news)) {}
  Hub(const Hub&) = delete;
  Hub& operator=(const Hub&) = delete;
  ~Hub() { Stop(); }

  // Closes every event. Later calls do nothing.
  void Stop();

  // Follows the program's process for as long as that is of use. The reach of one that is followed
  // already only ever widens. Gives what does not work as asked; throws if nothing does.
  std::vector<std::string> Configure(const std::shared_ptr<Program>& program, Use use,
                                     const FollowRule& rule);
  // For a program that goes on in another stream. The old object gets no more samples and counts as
  // replaced, so that no two streams ever read one queue.
  std::shared_ptr<Program> Renew(const std::shared_ptr<Program>& program);
  // What a followed process runs now.
  std::shared_ptr<Program> Find(pid_t pid);
  // The program's queue then has every sample so far, and a CpuReading if there can be one.
  void Flush(Program& program);
  // The programs that have begun or ended since the last call, in that order.
  std::vector<std::shared_ptr<Program>> TakeNews();

 private:
  // The events that were opened on one process, and that its descendants have inherited.
  struct Tree {
    explicit Tree(ProcessorRings& rings) : changes(rings) {}

    EventSet changes;
    bool covers_forks = false;
    // Its events are on the processors, and report every process. All of a privileged daemon's
    // standing rules share it, so that they take no descriptor for each thread.
    bool is_whole_host = false;
    FollowRule rule;
    Descriptor enroller;
    std::shared_ptr<const ThreadSamplers> samplers;
    size_t members = 0;
    // How many forks have lately ended within two intervals, and when the last did.
    int brief_forks = 0;
    model::Nanos last_brief_fork = 0;
  };
  struct Thread {
    std::string name;
    // One that started while events were being opened may have inherited some, and have its own.
    // Only those that were opened on this thread count.
    pid_t sampled_through = 0;
  };
  // A process that has the events of a Tree.
  struct Member {
    std::shared_ptr<Tree> tree;
    std::shared_ptr<Program> program;
    FollowRule rule;
    std::shared_ptr<const settings::Settings> settings = {};
    Use use = Use::kIgnored;
    std::unordered_map<pid_t, Thread> threads = {};
    bool reports_all = true;  // Every thread has the events, and no record has been lost.
    bool has_just_execed = false;
    ClockChange clock = {};
    std::shared_ptr<const ThreadSamplers> samplers = {};  // Its own, or its tree's.
    model::Nanos counted = 0;  // By the inherited clocks of the threads that have ended.
    LastReading last_reading = {};
    int64_t samples = 0;  // Of its clock, in this program.
    // A fork that is likely to be brief gets a fine clock, or it would seldom have a sample.
    bool has_fine_clock = false;
  };

  // In hub.cpp: what is asked of the kernel.
  static void Widen(Member& member, Use use, const FollowRule& rule);
  Member& Follow(const std::shared_ptr<Program>& program, const FollowRule& rule);
  std::shared_ptr<Tree> ListenToHost();
  static void ListThreads(Member& member);
  void ListenToThreads(Member& member);
  void PrepareDescendants(Member& member);
  bool MayUseProcessorClock(const Member& member, model::Nanos interval) const;
  // `since` is the reading of the CPU clock at which the program began, for one that just has.
  std::vector<std::string> StartSamplers(Member& member, std::optional<model::Nanos> since = {});
  void Remove(pid_t pid);
  void CloseWhatIsIdle();
  void EndYouth(Member& member);
  void Run();
  model::Nanos ChooseNap() const;

  // In hub_records.cpp: what the kernel answers.
  void Drain();
  void TakeRecord(perf::Record& record, const EventSource& source);
  void TakeSample(Member& member, perf::Record& record, const EventSource& source);
  void TakeFork(Member& parent, const perf::Record& record);
  void TakeExec(Member& member, const perf::Record& record);
  void TakeExit(Member& member, const perf::Record& record);
  static std::optional<model::Nanos> CountUpToExec(Member& member, const perf::Record& record);
  static void NoteEndOfFork(Member& member, model::Nanos time);
  void TakeCount(const perf::Record& record, const EventSource& source);
  void DistrustAll();
  void Begin(Member& member, Program::Birth birth, Program* parent,
             std::optional<model::Nanos> since);
  void End(Member& member, Program::State state);
  void AddNews(const std::shared_ptr<Program>& program);
  static bool PushReading(Member& member);

  const std::function<void()> on_news_;
  std::thread thread_;

  std::mutex mutex_;  // Guards the rest.
  Descriptor wake_;
  bool stops_ = false;
  // Only the hub's thread closes the rings, since it waits on them without the lock.
  std::unique_ptr<ProcessorRings> rings_;
  std::unique_ptr<ProcessorClocks> clocks_;                  // Null without the privilege.
  std::unordered_map<uint64_t, std::weak_ptr<Tree>> trees_;  // By the id of their changes.
  std::weak_ptr<Tree> whole_host_;
  std::unordered_map<pid_t, Member> members_;
  std::unordered_map<pid_t, Member> leaving_;  // Whose last counts may be yet to come.
  std::vector<std::shared_ptr<Program>> news_;
  std::unordered_set<pid_t> touched_;  // By the batch at hand.
  uint64_t unclaimed_losses_ = 0;

  // For choosing when to look next.
  bool has_dense_plan_ = false;
  model::Nanos last_sample_ = 0;
  model::Nanos last_followed_ = 0;
  model::Nanos last_new_code_ = 0;
  model::Nanos prompt_until_ = 0;
  size_t changes_since_birth_ = 0;
};

}  // namespace tailfin::daemon
