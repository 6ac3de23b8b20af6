#include "daemon/features/triggers/deadlock_watch.hpp"

#include "common/process/threads/thread_dump.hpp"
#include "daemon/runtime/worker_pool.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {

// One look may miss a cycle, so a thread is forgotten only when several in a row have.
constexpr int kLooksToForget = 3;

// Looks come each second, unless they would then take over a hundredth of a core.
bool DeadlockWatch::HasFoundNew() {
  if (!look_.valid() && wire::SteadyNow() >= next_look_) {
    look_ = WorkerPool::ForProcessFiles().Submit([files = files_] {
      const model::Nanos before = wire::ReadNanos(CLOCK_THREAD_CPUTIME_ID);
      std::vector<pid_t> threads =
          threads::ListDeadlockedThreads(symbols::ModuleStore::Shared(), files);
      return Look{std::move(threads), wire::ReadNanos(CLOCK_THREAD_CPUTIME_ID) - before};
    });
  }
  if (!look_.valid() || look_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return false;
  next_look_ = wire::SteadyNow() + model::kSecond;
  const Look look = look_.get();
  next_look_ = std::max(next_look_, wire::SteadyNow() + 100 * look.cost);
  for (auto& [thread, misses] : known_) ++misses;
  bool is_new = false;
  for (const pid_t thread : look.threads) is_new |= known_.insert_or_assign(thread, 0).second;
  std::erase_if(known_, [](const auto& entry) { return entry.second >= kLooksToForget; });
  return is_new;
}

}  // namespace tailfin::daemon
