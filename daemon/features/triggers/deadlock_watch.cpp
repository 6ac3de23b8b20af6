#include "daemon/features/triggers/deadlock_watch.hpp"

#include "common/process/threads/thread_dump.hpp"
#include "daemon/runtime/worker_pool.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {

// Looks come each second, unless they would then take over a hundredth of a core.
bool DeadlockWatch::HasFoundNew() {
  if (!look_.valid() && wire::SteadyNow() >= next_look_) {
    look_ = WorkerPool::ForProcessFiles().Submit([files = files_] {
      const model::Nanos before = wire::ReadNanos(CLOCK_THREAD_CPUTIME_ID);
      const size_t threads = threads::CountDeadlockedThreads(symbols::ModuleStore::Shared(), files);
      return Look{threads, wire::ReadNanos(CLOCK_THREAD_CPUTIME_ID) - before};
    });
  }
  if (!look_.valid() || look_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return false;
  next_look_ = wire::SteadyNow() + model::kSecond;
  const Look look = look_.get();
  next_look_ = std::max(next_look_, wire::SteadyNow() + 100 * look.cost);
  const bool is_new = look.threads > known_threads_;
  known_threads_ = std::max(known_threads_, look.threads);
  return is_new;
}

}  // namespace tailfin::daemon
