#include "daemon/ingest/memory_barrier.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

#include "daemon/runtime/job.hpp"

namespace tailfin::daemon {
namespace {

// One slow barrier in the background serves all streams that have asked meanwhile.
class KernelBarrier final : public MemoryBarrier {
 public:
  Ticket Request(bool is_expedited) override {
    if (is_expedited && syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0) == 0) return 0;
    const Ticket ticket = ++requested_;
    job_->Wake();
    return ticket;
  }

  bool HasPassed(Ticket ticket) override { return passed_ >= ticket; }

 private:
  model::Nanos Serve() {
    const Ticket ticket = requested_;
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0) != 0) {
      // Tickless kernels and some sandboxes refuse. No processor buffers a store for this long.
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    passed_ = ticket;
    return Job::kNever;
  }

  // Request adds to it after the caller has stored the new epoch; Serve loads it before the
  // barrier.
  std::atomic<Ticket> requested_{0};
  // Serve stores it after the barrier; HasPassed loads it before the caller looks at the writers.
  std::atomic<Ticket> passed_{0};
  const std::shared_ptr<Job> job_ =
      std::make_shared<Job>(WorkerPool::ForProcessFiles(), [this] { return Serve(); });
};

}  // namespace

MemoryBarrier& MemoryBarrier::Real() {
  static auto* const barrier = new KernelBarrier;  // Never destroyed, like its pool.
  return *barrier;
}

}  // namespace tailfin::daemon
