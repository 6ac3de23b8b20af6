#include "daemon/features/thread_dumps/thread_dumps.hpp"

#include <fmt/format.h>

#include <atomic>
#include <future>

#include "common/process/procfs.hpp"
#include "common/process/threads/thread_dump.hpp"
#include "daemon/ingest/chunk_series.hpp"
#include "daemon/ingest/java_frames.hpp"
#include "daemon/ingest/native_frames.hpp"
#include "daemon/runtime/worker_pool.hpp"
#include "format/model/thread_dump.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

// A file of the process may never answer, and the reader then gets the recording without a dump.
constexpr model::Nanos kPatience = 5 * model::kSecond;

model::Id AddThread(const threads::DumpedThread& thread, ChunkSeries& series) {
  const auto os_id = static_cast<uint64_t>(thread.inner_id);
  if (thread.is_virtual) {
    return series.chunk().constants().threads.Add(
        {0, os_id, thread.os_name, thread.java_id, thread.java_name, true});
  }
  // The agent's entry keeps the dump with the thread's other events, unless its name is an old one.
  if (const wire::TraceId known = series.definitions().FindThread(os_id); known != 0) {
    const auto told = series.definitions().Find(wire::Artifact::kThread, known);
    if (told && told->text(told->number(1) != 0 ? 1 : 0) == thread.name()) {
      return series.resolver().Resolve(wire::Artifact::kThread, known);
    }
  }
  return series.chunk().AddThread({kObservedThread | thread.id, os_id,
                                   thread.java_id != 0 ? thread.os_name : thread.name(),
                                   thread.java_id, thread.java_name});
}

class ThreadDumps final : public Contributor {
 public:
  explicit ThreadDumps(const StreamContext& context)
      : files_(context.files), pidfd_(context.pidfd) {}

  void Configure(const settings::Settings* settings) override { is_on_ = settings != nullptr; }
  void BeginPass(const Pass& pass) override;
  void Contribute(ChunkSeries& series, Phase phase) override;
  bool IsBusy() const override { return is_awaited_; }

 private:
  struct Taken {
    threads::ThreadDump dump;
    model::Nanos time = 0;
  };

  static void Write(const Taken& taken, ChunkSeries& series);

  const symbols::TargetFiles files_;
  const std::shared_ptr<const Descriptor> pidfd_;
  std::atomic<bool> is_on_{false};  // Stored by Configure, loaded by BeginPass.
  std::future<Taken> dump_;
  model::Nanos deadline_ = 0;
  bool is_awaited_ = false;
};

void ThreadDumps::BeginPass(const Pass& pass) {
  if (!pass.threads_wanted_since || pass.phase != Phase::kFlush || !is_on_ || !*pidfd_) return;
  is_awaited_ = true;
  if (dump_.valid()) return;
  deadline_ = wire::SteadyNow() + kPatience;
  // A snapshot's window may end with its trigger, a moment ago. But a trigger may also have fired
  // long ago, while no daemon ran.
  const model::Nanos asked = std::min(*pass.threads_wanted_since, pass.time);
  const model::Nanos time = asked > pass.time - model::kSecond ? asked : pass.time;
  dump_ = WorkerPool::ForProcessFiles().Submit([files = files_, pidfd = pidfd_, time] {
    Taken taken{
        threads::DumpThreads(symbols::ModuleStore::Shared(), files, wire::IsNameOfAgentThread),
        time};
    // Once the process has ended, its id may be another's.
    return IsReadable(*pidfd) ? Taken() : std::move(taken);
  });
}

void ThreadDumps::Contribute(ChunkSeries& series, Phase phase) {
  if (phase == Phase::kSeal || !dump_.valid()) return;
  if (dump_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    is_awaited_ = false;
    Write(dump_.get(), series);
  } else if (wire::SteadyNow() >= deadline_ && std::exchange(is_awaited_, false)) {
    series.chunk().AddNotice(
        "a thread dump is missing, since the process could not be read within five seconds");
  }
}

void ThreadDumps::Write(const Taken& taken, ChunkSeries& series) {
  const std::string missing = fmt::format("{}", fmt::join(taken.dump.notices, ". Also, "));
  for (const threads::DumpedThread& thread : taken.dump.threads) {
    OpenChunk& chunk = series.chunk();
    model::Stack stack{{}, thread.java.truncated || thread.native.truncated};
    AppendNativeFrames(thread.native, chunk, stack);
    AppendJavaFrames(thread.java, chunk, stack);
    const model::Id stack_id = chunk.AddStack(std::move(stack));
    const model::Id thread_id = AddThread(thread, series);
    chunk.Table(chunk.AddType(model::ThreadDumpType()))
        .AddRow({static_cast<uint64_t>(taken.time), 0, thread_id, stack_id,
                 chunk.AddString(thread.state), chunk.AddString(thread.waiting_for),
                 chunk.AddString(thread.owner), static_cast<uint64_t>(thread.owner_id),
                 thread.deadlock, chunk.AddString(missing)});
  }
}

}  // namespace

std::shared_ptr<Contributor> MakeThreadDumps(const StreamContext& context) {
  return std::make_shared<ThreadDumps>(context);
}

}  // namespace tailfin::daemon
