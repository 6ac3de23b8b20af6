// Does a little work for each of very many streams, without holding up the control thread.
#pragma once

#include "daemon/control/user_quotas.hpp"
#include "daemon/runtime/event_loop.hpp"
#include "daemon/runtime/worker_pool.hpp"

namespace tailfin::daemon {

class BulkReader {
 public:
  struct Work {
    uid_t payer;  // The time counts against this user's quota.
    size_t count;
    // For each index in turn. It may read the repository, and nothing of the control thread's.
    std::function<void(size_t index)> read;
    // On the control thread. `error` is empty unless `read` has thrown, which ends the work.
    std::function<void(const std::string& error)> done;
  };

  BulkReader(EventLoop& loop, WorkerPool& pool, UserQuotas& quotas)
      : loop_(loop), pool_(pool), quotas_(quotas) {}

  // A few streams are read at once, on the caller's thread.
  void Read(Work work);

 private:
  struct Progress;
  static void ReadSlice(Progress& progress, size_t most);
  static void Continue(std::shared_ptr<Progress> progress);

  EventLoop& loop_;
  WorkerPool& pool_;
  UserQuotas& quotas_;
};

}  // namespace tailfin::daemon
