#include "daemon/runtime/worker_pool.hpp"

#include <sys/prctl.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <condition_variable>
#include <list>
#include <thread>

#include "common/process/procfs.hpp"
#include "daemon/runtime/log.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {

class WorkerPool::State {
 public:
  State(std::string name, size_t usual_threads, size_t most_threads)
      : name_(std::move(name)),
        usual_threads_(std::max(usual_threads, kFewestThreads)),
        most_threads_(most_threads) {
    const std::lock_guard lock(mutex_);
    AddWorker();
    supervisor_ = std::thread([this] { Supervise(); });
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    {
      const std::lock_guard lock(mutex_);
      is_stopping_ = true;
    }
    supervisor_needed_.notify_one();
    supervisor_.join();
    context_.stop();
    for (Worker& worker : workers_) worker.thread.join();
  }

  boost::asio::io_context& context() { return context_; }

  size_t CountThreads() {
    const std::lock_guard lock(mutex_);
    return working_;
  }

  void Run(const Task& task) {
    Worker& worker = *current_worker;
    {
      const std::lock_guard lock(mutex_);
      worker.task_began = SteadyClock::now();
      if (++busy_ == working_ && !is_supervising_) supervisor_needed_.notify_one();
    }
    try {
      task();
    } catch (const std::exception& error) {
      LogWarning("a task failed", {{"cause", error.what()}});
    }
    const std::lock_guard lock(mutex_);
    worker.task_began.reset();
    worker.is_stuck = false;
    worker.first_cpu_time.reset();
    --busy_;
  }

 private:
  using SteadyClock = std::chrono::steady_clock;

  static constexpr size_t kFewestThreads = 2;
  // A task that has run this long no longer counts as short.
  static constexpr std::chrono::milliseconds kLongTask{4};
  // A task that has used this much CPU time counts as stuck.
  static constexpr model::Nanos kHeavyTask = 100 * model::kMillisecond;
  // Extra workers leave once the pool has had a thread to spare for this long.
  static constexpr std::chrono::seconds kLinger{2};

  struct Worker {
    std::thread thread;
    pid_t id = 0;
    std::optional<SteadyClock::time_point> task_began;  // Nothing between tasks.
    std::optional<int64_t> first_cpu_time;  // As the supervisor first looked at its present task.
    bool is_stuck = false;  // That task has been seen asleep, or has computed for long.
    bool has_left = false;
  };

  void AddWorker() {
    Worker& worker = workers_.emplace_back();
    try {
      worker.thread = std::thread([this, &worker] { Work(worker); });
    } catch (const std::system_error&) {
      workers_.pop_back();
      throw;
    }
    ++working_;
    last_shortage_ = SteadyClock::now();
  }

  void Work(Worker& worker) {
    prctl(PR_SET_NAME, name_.c_str());
    current_worker = &worker;
    std::unique_lock lock(mutex_);
    worker.id = gettid();
    while (!context_.stopped()) {
      lock.unlock();
      context_.run_for(2 * kLinger);
      lock.lock();
      // One more idle worker must stay, and those that are stuck do no work.
      if (SteadyClock::now() - last_shortage_ > kLinger && working_ - busy_ > kFewestThreads) {
        worker.has_left = true;
        --working_;
        return supervisor_needed_.notify_one();
      }
    }
  }

  // Marks the workers that have become stuck. /proc is read without the lock, which every task
  // takes.
  void ExamineWorkers(std::unique_lock<std::mutex>& lock) {
    for (Worker& worker : workers_) {  // Only this thread changes the list.
      const std::optional<SteadyClock::time_point> began = worker.task_began;
      if (worker.is_stuck || !began || SteadyClock::now() - *began < kLongTask) continue;
      const pid_t id = worker.id;
      lock.unlock();
      const std::optional<ProcessStat> stat = ProcessStat::Read(getpid(), id);
      lock.lock();
      if (worker.task_began != began) continue;
      clockid_t clock = 0;
      pthread_getcpuclockid(worker.thread.native_handle(), &clock);
      const int64_t cpu_time = wire::ReadNanos(clock);
      if (!worker.first_cpu_time) worker.first_cpu_time = cpu_time;
      worker.is_stuck =
          !stat || stat->state() != 'R' || cpu_time - *worker.first_cpu_time > kHeavyTask;
    }
  }

  size_t CountMissingWorkers() const {
    const SteadyClock::time_point now = SteadyClock::now();
    size_t stuck = 0;
    size_t computing = 0;
    for (const Worker& worker : workers_) {
      if (worker.is_stuck) {
        ++stuck;
      } else if (worker.task_began && now - *worker.task_began >= kLongTask) {
        ++computing;
      }
    }
    // Only a few that compute are replaced: more threads would take turns on the same processors.
    const size_t available = working_ - stuck - std::min(computing, 2 * usual_threads_);
    if (busy_ != working_ || available >= usual_threads_) return 0;
    // If many have got stuck, many more that will may be in the queue.
    return std::min(1 + stuck / 16, most_threads_ - working_);
  }

  void JoinWorkersThatLeft() {
    workers_.remove_if([](Worker& worker) {
      if (worker.has_left) worker.thread.join();
      return worker.has_left;
    });
  }

  // It sleeps while any worker is idle, and otherwise looks at them every few milliseconds.
  void Supervise() {
    prctl(PR_SET_NAME, (name_ + "-watch").c_str());
    std::unique_lock lock(mutex_);
    while (!is_stopping_) {
      JoinWorkersThatLeft();
      is_supervising_ = busy_ == working_;
      if (!is_supervising_) {
        supervisor_needed_.wait(lock);
        continue;
      }
      std::chrono::milliseconds pause = kLongTask / 2;
      try {
        ExamineWorkers(lock);
        for (size_t count = CountMissingWorkers(); count > 0; --count) AddWorker();
      } catch (const std::exception& error) {
        if (!lock) lock.lock();
        LogWarning("some work must wait for a thread", {{"cause", error.what()}});
        pause = kLinger;
      }
      if (!is_stopping_) supervisor_needed_.wait_for(lock, pause);
    }
  }

  static inline thread_local Worker* current_worker = nullptr;

  const std::string name_;
  const size_t usual_threads_;
  const size_t most_threads_;
  boost::asio::io_context context_;
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> keeps_running_{
      context_.get_executor()};
  std::thread supervisor_;

  std::mutex mutex_;  // Guards the rest, and is never held while a task runs.
  std::condition_variable supervisor_needed_;
  std::list<Worker> workers_;
  size_t working_ = 0;  // The workers that have not left.
  size_t busy_ = 0;
  SteadyClock::time_point last_shortage_;
  bool is_supervising_ = false;
  bool is_stopping_ = false;
};

WorkerPool& WorkerPool::ForProcessFiles() {
  static auto* const pool = new WorkerPool("files");
  return *pool;
}

size_t WorkerPool::CountProcessors() { return std::thread::hardware_concurrency(); }

WorkerPool::WorkerPool(std::string name, size_t usual_threads, size_t most_threads)
    : state_(std::make_unique<State>(std::move(name), usual_threads, most_threads)) {}

WorkerPool::~WorkerPool() = default;

void WorkerPool::Post(Task task) {
  boost::asio::post(state_->context(), [state = state_.get(), task = std::move(task)]() mutable {
    // What the task holds is released inside Run, since that too may hang.
    state->Run([&] { std::exchange(task, nullptr)(); });
  });
}

void WorkerPool::PostAt(model::Nanos steady_time, Task task) {
  const std::chrono::steady_clock::time_point time{std::chrono::nanoseconds(steady_time)};
  auto timer = std::make_shared<boost::asio::steady_timer>(state_->context(), time);
  timer->async_wait([state = state_.get(), timer, task = std::move(task)](
                        const boost::system::error_code&) { state->Run(task); });
}

size_t WorkerPool::CountThreads() const { return state_->CountThreads(); }

void CloseInBackground(File file) {
  // The task is moved all the way, so this thread is never the last owner.
  WorkerPool::ForProcessFiles().Post([closed = std::make_shared<File>(std::move(file))] {});
}

}  // namespace tailfin::daemon
