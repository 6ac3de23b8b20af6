// Threads that run tasks from one queue of Boost.Asio. That slow header stays in the source file.
//
// A pool has about one thread for each processor. But a task may get stuck: a disk is slow, a file
// on FUSE never answers, or debug data takes seconds to read. A supervisor thread notices that
// within milliseconds, and starts another worker in its place. The extra workers leave once they
// are no longer needed.
#pragma once

#include <functional>
#include <future>
#include <memory>
#include <string>

#include "common/base/file.hpp"
#include "format/model/time.hpp"

namespace tailfin::daemon {

class WorkerPool {
 public:
  using Task = std::function<void()>;

  // The pool for all work on the files and memory of recorded processes, which may hang for ever.
  // Its threads have no limit, or one user could hang them all. Each feature limits the tasks of a
  // stream instead. It is never destroyed, since the daemon must be able to exit meanwhile.
  static WorkerPool& ForProcessFiles();

  static size_t CountProcessors();

  // `name` is that of its threads. `usual_threads` is how many may work at once on short tasks.
  explicit WorkerPool(std::string name, size_t usual_threads = CountProcessors(),
                      size_t most_threads = SIZE_MAX);
  // Waits for the tasks that are running, and drops the others.
  ~WorkerPool();

  // Any thread may call these. An exception that leaves a task is logged.
  void Post(Task task);
  void PostAt(model::Nanos steady_time, Task task);
  // Unlike that of std::async, the future can be dropped while the work still hangs.
  template <class Work>
  auto Submit(Work work) {
    const auto task = std::make_shared<std::packaged_task<decltype(work())()>>(std::move(work));
    auto result = task->get_future();
    Post([task] { (*task)(); });
    return result;
  }

  size_t CountThreads() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

// On the pool for files, since closing a file on FUSE may hang like any other use of it.
void CloseInBackground(File file);

}  // namespace tailfin::daemon
