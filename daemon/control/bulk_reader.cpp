#include "daemon/control/bulk_reader.hpp"

#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

constexpr size_t kMostReadAtOnce = 16;
constexpr size_t kStreamsInSlice = 512;

}  // namespace

// The pool may outlast the BulkReader, so its tasks use only this.
struct BulkReader::Progress {
  EventLoop& loop;
  WorkerPool& pool;
  UserQuotas& quotas;
  Work work;
  size_t next = 0;
  model::Nanos cpu_time = 0;
  std::string error = {};
};

void BulkReader::Read(Work work) {
  auto progress = std::make_shared<Progress>(Progress{loop_, pool_, quotas_, std::move(work)});
  if (progress->work.count > kMostReadAtOnce) return Continue(std::move(progress));
  ReadSlice(*progress, kMostReadAtOnce);
  progress->work.done(progress->error);
}

void BulkReader::ReadSlice(Progress& progress, size_t most) {
  const model::Nanos began = wire::ReadNanos(CLOCK_THREAD_CPUTIME_ID);
  try {
    while (progress.next < progress.work.count && most-- > 0) progress.work.read(progress.next++);
  } catch (const std::exception& error) {
    progress.error = error.what();
    progress.next = progress.work.count;
  }
  progress.cpu_time += wire::ReadNanos(CLOCK_THREAD_CPUTIME_ID) - began;
}

// Each slice goes to the back of the pool's queue. `progress` is moved all the way, so that what
// `done` holds is released on the control thread.
void BulkReader::Continue(std::shared_ptr<Progress> progress) {
  Progress& state = *progress;
  if (state.next == state.work.count) {
    return state.loop.Post([progress = std::move(progress)] {
      progress->quotas.Charge(progress->work.payer, progress->cpu_time);
      progress->work.done(progress->error);
    });
  }
  state.pool.Post([progress = std::move(progress)]() mutable {
    ReadSlice(*progress, kStreamsInSlice);
    Continue(std::move(progress));
  });
}

}  // namespace tailfin::daemon
