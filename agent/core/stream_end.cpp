// How a stream gives its memory back, when it is retired and in a forked child.
//
// A writer may have loaded the stream and then stalled, or have been interrupted by a signal
// handler that forks. It must find memory at the addresses that it knows, so private pages cover
// them. The pool is by far the largest part, and needs no cover unless the writer was already busy:
// one that becomes busy later reads epoch 0 in the covered header, drops its block, and is refused
// another. A cover over the pool is unmapped once the busy writers have finished.
#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/mman.h>

#include <utility>

#include "agent/core/calls.hpp"
#include "agent/core/stream.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::agent {
namespace {

// What lies before the pool, the pool, and the anchors.
struct RangeParts {
  explicit RangeParts(const wire::Mapping& mapping)
      : front(reinterpret_cast<char*>(&mapping.header()), mapping.geometry().pool_offset),
        pool(front.data() + front.size(), mapping.pool_size()),
        anchors(pool.data() + pool.size(), wire::kAreaCount * wire::kPageSize) {}

  std::span<char> front, pool, anchors;
};

template <class Keeps>
void KeepViewsIf(const wire::Mapping& mapping, const Keeps& keeps) {
  for (size_t index = 0; index < wire::kAreaCount; ++index) {
    const auto area = static_cast<wire::Area>(index);
    mapping.views(area).KeepIf(
        [&](char* view, size_t size) { return keeps(area, std::span(view, size)); });
  }
}

// Puts private pages in the place of shared ones, which stay if it fails. MAP_FIXED would not
// promise that.
bool CoverShared(std::span<char> part) {
  void* const cover = MapPrivate(part.size());
  if (cover == nullptr) return false;
  ForgetOwnMemory(cover);
  const bool is_moved = mremap(cover, part.size(), part.size(), MREMAP_MAYMOVE | MREMAP_FIXED,
                               part.data()) != MAP_FAILED;
  if (!is_moved) munmap(cover, part.size());
  return is_moved;
}

// Puts private pages where a forked child has lost shared ones. An earlier fork handler of the
// host may have taken the place, which is then not ours.
bool CoverHole(std::span<char> part) {
  if (mmap(part.data(), part.size(), PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1,
           0) == MAP_FAILED) {
    return false;
  }
  NoteOwnMemory(part.data(), part.size());
  return true;
}

// Afterwards every thread's earlier stores can be seen, and its later loads see ours.
void AwaitAllThreads() {
  // The quick kind is refused unless the process has registered for it.
  if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0) != 0 &&
      syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0) != 0) {
    // Tickless kernels and some sandboxes refuse. No processor buffers a store for this long.
    usleep(10'000);
  }
}

}  // namespace

void Stream::StopWriters() {
  if (Live() == this) SetLive(nullptr);
  Stream* self = this;
  detail::recent_stream.compare_exchange_strong(self, nullptr);
  is_retired_ = true;
}

// From now on its parts can be given back one by one.
void Stream::SplitRange() {
  const RangeParts parts(layout_);
  ForgetOwnMemory(parts.front.data());
  for (const std::span<char> part : {parts.front, parts.pool, parts.anchors}) {
    NoteOwnMemory(part.data(), part.size());
  }
}

void Stream::UnmapPool() {
  const std::span<char> pool = RangeParts(layout_).pool;
  if (std::exchange(owned_.pool, false)) UnmapPrivate(pool.data(), pool.size());
}

void Stream::UnmapAbandonedPools() {
  for (Stream* stream = newest_; stream != nullptr; stream = stream->older_) {
    if (!stream->awaits_writers_ || stream->is_interrupted_) continue;
    stream->awaits_writers_ = stream->threads_.HasWriter();
    if (!stream->awaits_writers_) stream->UnmapPool();
  }
}

void Stream::CoverForOtherThreads() {
  const RangeParts parts(layout_);
  const bool has_no_epoch = CoverShared(parts.front);
  AwaitAllThreads();
  // A writer that has only lost its processor is soon back.
  for (int naps = 0; naps < 20 && !is_interrupted_ && threads_.HasWriter(); ++naps) usleep(1000);
  if (has_no_epoch && !threads_.HasWriter()) {
    UnmapPool();
  } else {
    CoverShared(parts.pool);
    awaits_writers_ = has_no_epoch && !is_interrupted_;
  }
  CoverShared(parts.anchors);
  KeepViewsIf(layout_, [](wire::Area /*area*/, std::span<char> view) {
    CoverShared(view);
    return true;
  });
}

// `is_used` says whether the forking thread could still touch the stream.
void Stream::CoverInChild(bool is_used) {
  const RangeParts parts(layout_);
  ForgetOwnMemory(parts.front.data());
  owned_ = {is_used && CoverHole(parts.front), is_interrupted_ && CoverHole(parts.pool),
            is_used && CoverHole(parts.anchors)};
  KeepViewsIf(layout_, [&](wire::Area area, std::span<char> view) {
    ForgetOwnMemory(view.data());
    // Only Java code counts in the profile area, and a child runs none.
    return is_used && area != wire::Area::kProfile && CoverHole(view);
  });
}

template <class Keeps>
void Stream::DestroyUnless(const Keeps& keeps) {
  for (std::atomic<Stream*>* link = &newest_; Stream* const stream = *link;) {
    if (!stream->is_retired_ || stream->is_interrupted_ || keeps(*stream)) {
      link = &stream->older_;
      continue;
    }
    *link = stream->older_.load();
    if (current_thread != nullptr && current_thread->stream == stream) current_thread = nullptr;
    const RangeParts parts(stream->layout_);
    if (stream->owned_.front) UnmapPrivate(parts.front.data(), parts.front.size());
    stream->UnmapPool();
    if (stream->owned_.anchors) UnmapPrivate(parts.anchors.data(), parts.anchors.size());
    KeepViewsIf(stream->layout_, [](wire::Area /*area*/, std::span<char> view) {
      UnmapPrivate(view.data(), view.size());
      return false;
    });
    stream->threads_.Unmap(nullptr);
    stream->calls_.Unmap();
    delete stream;
  }
}

void Stream::Retire(bool is_alone) {
  if (is_retired_) return;
  const ErrnoKept errno_kept;
  const SignalsBlocked no_writes;
  StopWriters();
  if (IsOfThisProcess()) {
    // A signal handler may have interrupted a write of this very thread.
    const ThreadState* const thread = current_thread;
    is_interrupted_ = thread != nullptr && thread->stream == this && thread->IsWritingInAnyLane();
    SplitRange();
    if (!is_alone || is_interrupted_) CoverForOtherThreads();
  } else {
    CoverInChild(false);  // The process was forked without glibc's handlers.
  }
  UnmapAbandonedPools();
  if (is_alone) DestroyUnless([](const Stream& /*stream*/) { return false; });
}

struct ForkHandlers {
  // The child cannot read the thread's slot.
  static void Prepare() {
    if (ThreadState* const thread = current_thread) {
      thread->was_writing_at_fork =
          thread->stream == Stream::Live() && thread->IsWritingInAnyLane();
    }
  }

  static void RetireInChild() {
    if (Stream::newest_ == nullptr) return;
    const ErrnoKept errno_kept;
    const ThreadState* const thread = current_thread;
    Stream* const own = thread != nullptr ? thread->stream : nullptr;
    if (thread != nullptr && thread->was_writing_at_fork) own->is_interrupted_ = true;
    const Stream* const newest = Stream::newest_;
    const auto is_used = [&](const Stream& stream) { return &stream == own || &stream == newest; };
    for (Stream* stream = Stream::newest_; stream != nullptr; stream = stream->older_) {
      if (!stream->is_retired_) {
        stream->StopWriters();
        stream->CoverInChild(is_used(*stream));
      }
      stream->awaits_writers_ = false;  // The child forgets which writers those were.
      if (stream->is_interrupted_) continue;
      stream->threads_.Unmap(stream == own ? thread : nullptr);
      stream->calls_.Unmap();
    }
    Stream::DestroyUnless(is_used);
  }
};

// Before the agent's other handlers, one of which could map something where the streams were.
[[gnu::constructor(101)]] static void HandleForks() {
  pthread_atfork(ForkHandlers::Prepare, nullptr, ForkHandlers::RetireInChild);
}

}  // namespace tailfin::agent
