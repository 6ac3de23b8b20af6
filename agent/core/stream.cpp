#include "agent/core/stream.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <tailfin/tailfin.h>

#include <cerrno>
#include <utility>

#include "agent/core/tag_cache.hpp"
#include "agent/platform/signal_mask.hpp"
#include "format/wire/pinned_layout.hpp"

#ifdef __SANITIZE_THREAD__
extern "C" void AnnotateBenignRaceSized(const char*, int, const volatile void*, size_t,
                                        const char*);
#endif

int tailfin_recording_hint = 0;
#include "format/wire/levels.hpp"

namespace tailfin::agent {
namespace {

constinit std::atomic<Stream*> never_live{nullptr};

template <size_t kSize>
std::string_view ReadFirstLine(const char* path, char (&buffer)[kSize]) {
  const int fd = open(path, O_RDONLY | O_CLOEXEC);
  const std::string_view text(buffer, std::max<ssize_t>(read(fd, buffer, kSize), 0));
  close(fd);
  return text.substr(0, text.find('\n'));
}

// The answer is cached, so that a forked child which can no longer read /proc has it too.
bool MustReserve() {
  static constinit std::atomic<int> must{-1};  // Guards no data.
  if (must < 0) must = !wire::DoesKernelOvercommit();
  return must != 0;
}

// A larger file would earn the host a SIGXFSZ.
size_t LargestFile() {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : 0;
}

void ReadProcessName(pid_t pid, char (&name)[16]) {
  if (gettid() == pid && prctl(PR_GET_NAME, name) == 0) return;
  char line[sizeof name];
  ReadFirstLine("/proc/self/comm", line).copy(name, sizeof name - 1);
}

// Tags outlive their stream, as in a forked child. Each stream has its own range of epochs, so that
// an old tag never looks current.
wire::Epoch FirstEpoch() {
  static wire::Epoch streams = 0;
  return ++streams << 40;
}

// Tells the daemon that the process has ended normally, for kernels that give it no exit status.
[[gnu::destructor]] void NoteExit() {
  const Stream* const stream = Stream::Live();
  if (stream == nullptr) return;
  stream->header().has_called_exit = 1;
  stream->header().cpu_at_exit = wire::ReadNanos(CLOCK_PROCESS_CPUTIME_ID);
}

}  // namespace

constinit std::atomic<std::atomic<Stream*>*> Stream::live_{&never_live};
constinit std::atomic<Stream*> Stream::newest_{nullptr};

wire::ClockKind Stream::Clock() {
  // -1 until the first answer, which stands. No lock guards it, since a fork could leave one held.
  static constinit std::atomic<int> counts_cycles{-1};
  if (int unknown = -1; counts_cycles == unknown) {
    constexpr const char* kPath =
        "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    char source[32];
    counts_cycles.compare_exchange_strong(
        unknown, ReadFirstLine(kPath, source) == wire::kCycleCounterSource);
  }
  return counts_cycles != 0 ? wire::ClockKind::kCycleCounter : wire::ClockKind::kMonotonic;
}

Stream* Stream::Create(size_t pool_size) {
  if (live_.load() == &never_live) {
    void* page = MapPrivate(sizeof(Stream*));
    if (page == nullptr || madvise(page, sizeof(Stream*), MADV_WIPEONFORK) != 0) return nullptr;
    live_.store(static_cast<std::atomic<Stream*>*>(page));
  }
  UnmapAbandonedPools();
  size_t count = 0;
  for (const Stream* stream = newest_; stream != nullptr; stream = stream->older_) ++count;
  if (count >= kMostStreams) return errno = ENOBUFS, nullptr;
  const wire::Geometry geometry = wire::Geometry::For(pool_size, LargestFile());
  if (geometry.file_size == 0) return errno = EFBIG, nullptr;
  const int fd = memfd_create(wire::kMemoryName, MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (fd < 0) return nullptr;
  auto* const stream = new Stream(fd);
  if (ftruncate(fd, static_cast<off_t>(geometry.file_size)) != 0 ||
      fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0 ||
      !stream->Map(geometry)) {
    const ErrnoKept errno_kept;
    close(fd);
    delete stream;
    return nullptr;
  }
  if (pool_size > wire::kMinPoolSize) tag_cache.Enlarge();
  stream->layout_.DescribeInHeader();
  wire::Header& header = stream->header();
  header.clock = stream->clock_;
  header.epoch = FirstEpoch();
  header.level = wire::Level::kFull;
  header.began = wire::SteadyNow();
  const int64_t used = wire::ReadNanos(CLOCK_PROCESS_CPUTIME_ID);
  header.cpu_at_start = begins_with_program ? wire::CpuTimeBeforeProgram(used) : used;
  ReadProcessName(stream->pid_, header.process_name);
  stream->older_ = newest_.load();
  return newest_ = stream;
}

bool Stream::Map(const wire::Geometry& geometry) {
  const size_t size = wire::Mapping::RangeSize(geometry);
  char* const range = static_cast<char*>(MapShared(descriptor_, size));
  if (range == nullptr) return false;
  if (!layout_.Adopt(range, descriptor_, geometry, {MustReserve(), NoteOwnMemory})) {
    UnmapPrivate(range, size);
    return false;
  }
  // Views take their lock and this advice from the anchors.
  UndoFutureLock(range + geometry.areas[0].offset, wire::kAreaCount * wire::kPageSize);
  madvise(range, size, MADV_DONTFORK);
  madvise(range, size, MADV_DONTDUMP);  // A core dump would touch every page.
#ifdef __SANITIZE_THREAD__
  // The daemon orders one use of a block before the next, where the sanitizer cannot see it.
  AnnotateBenignRaceSized(__FILE__, __LINE__, layout_.block(0), geometry.pool_size,
                          "reused blocks");
#endif
  return true;
}

void Stream::CloseDescriptor() {
  if (descriptor_ >= 0) close(std::exchange(descriptor_, -1));
}

wire::Ticks Stream::TicksIn(int64_t nanoseconds) const {
  if (nanoseconds == 0 || clock_ == wire::ClockKind::kMonotonic) return nanoseconds;
  static constinit double ticks_per_nanosecond = 0;
  if (ticks_per_nanosecond == 0) {
    const wire::ClockReading first = wire::ReadBoth(clock_, CLOCK_MONOTONIC);
    usleep(2000);
    const wire::ClockReading last = wire::ReadBoth(clock_, CLOCK_MONOTONIC);
    ticks_per_nanosecond =
        static_cast<double>(last.ticks - first.ticks) / static_cast<double>(last.time - first.time);
  }
  return static_cast<wire::Ticks>(
      std::min(static_cast<double>(nanoseconds) * ticks_per_nanosecond, 0x1p63));
}

void Stream::SetLive(Stream* stream) {
  TAILFIN_AGENT_ASSERT(stream == nullptr || !stream->is_retired(),
                       "a retired stream was made live");
  live_.load()->store(stream, std::memory_order_release);
  __atomic_store_n(&tailfin_recording_hint, stream != nullptr, __ATOMIC_RELAXED);
}

ptrdiff_t Stream::Claim(size_t size) {
  if (is_retired_.load(std::memory_order_relaxed)) return -1;
  if (size > wire::kSpanSize) return ClaimSpans(size / wire::kSpanSize);
  const size_t units = size / wire::kUnitSize;
  for (size_t span = 0; span < layout_.span_count(); ++span) {
    wire::SpanState& state = layout_.span(span);
    uint64_t bits = state.load(std::memory_order_relaxed);
    for (size_t first = 0; first < wire::kUnitsPerSpan && ~static_cast<uint32_t>(bits) != 0;) {
      const uint64_t wanted = wire::ClaimedBits(first, units);
      if ((bits & wanted) != 0) {
        first += units;
      } else if (state.compare_exchange_weak(bits, bits | wanted, std::memory_order_acquire)) {
        return static_cast<ptrdiff_t>(span * wire::kUnitsPerSpan + first);
      }
    }
  }
  return -1;
}

// Takes adjacent spans one by one, and gives them back when it meets one that is in use.
ptrdiff_t Stream::ClaimSpans(size_t count) {
  size_t held = 0;
  for (size_t span = 0; span < layout_.span_count(); ++span) {
    uint64_t free = 0;
    if (layout_.span(span).compare_exchange_strong(free, wire::ClaimedBits(0, wire::kUnitsPerSpan),
                                                   std::memory_order_acquire)) {
      if (++held == count) return static_cast<ptrdiff_t>((span + 1 - count) * wire::kUnitsPerSpan);
    } else {
      for (; held > 0; --held) layout_.span(span - held).store(0, std::memory_order_release);
    }
  }
  for (; held > 0; --held) {
    layout_.span(layout_.span_count() - held).store(0, std::memory_order_release);
  }
  return -1;
}

void Stream::Publish(size_t unit, size_t size) {
  wire::SpanState& state = layout_.span(unit / wire::kUnitsPerSpan);
  const size_t first = unit % wire::kUnitsPerSpan;
  TAILFIN_AGENT_ASSERT((state & (wire::ClaimedBits(first, 1) | wire::PublishedBit(first))) ==
                               wire::ClaimedBits(first, 1) ||
                           is_retired(),
                       "a block was published twice, or without a claim");
  state.fetch_or(wire::PublishedBit(first), std::memory_order_release);
  layout_.AddToDoorbell(size);
}

void Stream::Unclaim(size_t unit, size_t size) {
  const size_t span = unit / wire::kUnitsPerSpan;
  const size_t first = unit % wire::kUnitsPerSpan;
  if ((layout_.span(span) & wire::PublishedBit(first)) != 0) return;
  const uint64_t bits = wire::ClaimedBits(first, std::min(size, wire::kSpanSize) / wire::kUnitSize);
  for (size_t index = 0; index * wire::kSpanSize < size; ++index) {
    layout_.span(span + index).fetch_and(~bits, std::memory_order_release);
  }
}

void Stream::CountLoss(wire::LossCause cause, size_t bytes) {
  wire::LossCounter& counter = header().losses[static_cast<size_t>(cause)];
  counter.bytes.fetch_add(bytes, std::memory_order_relaxed);
  counter.events.fetch_add(1, std::memory_order_relaxed);
}

std::string DescribeLackOfMemory(std::string_view feature) {
  const char* const reason =
      errno == ENOBUFS ? "the agent has been started and stopped too often; restart the process"
      : errno == EFBIG ? "the process's limit on the size of files is too low; raise `ulimit -f`"
                       : "the process is out of address space, or the machine out of memory to "
                         "commit; see `ulimit -v` and vm.overcommit_memory";
  return "there is no memory for " + std::string(feature) + ": " + reason;
}

}  // namespace tailfin::agent
