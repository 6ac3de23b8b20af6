#include "daemon/ingest/doorbells.hpp"

#include <linux/futex.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

constexpr size_t kMostWaitedOn = 127;  // The kernel takes 128, and one is our own.
// The default buffer holds this long a burst of a gigabyte a second.
constexpr model::Nanos kSlowPoll = 12 * model::kMillisecond;
constexpr model::Nanos kQuickPoll = model::kMillisecond;
// After this many wake-ups in a row without a ring, the thread only polls for a while.
constexpr int kMostIdleWakeUps = 16;
constexpr model::Nanos kTimeWithoutWaiting = 200 * model::kMillisecond;

}  // namespace

// The arguments of futex_waitv, which older headers lack.
struct Doorbells::WaitList {
  struct Futex {
    uint64_t expected;
    uint64_t address;
    uint32_t flags = 2;  // A word of 32 bits, which may be shared between processes.
    uint32_t reserved = 0;
  };

  void Add(const std::atomic<uint32_t>& word, uint32_t expected) {
    futexes[count++] = {expected, reinterpret_cast<uintptr_t>(&word)};
  }

  // Gives 0 if a futex was woken, or else the error.
  int Wait(model::Nanos deadline) const {
    constexpr long kFutexWaitv = 449;  // On every architecture.
    const timespec time = wire::ToTimespec(deadline);
    const long result = syscall(kFutexWaitv, futexes.data(), count, 0,
                                deadline == INT64_MAX ? nullptr : &time, CLOCK_MONOTONIC);
    return result >= 0 ? 0 : errno;
  }

  std::array<Futex, kMostWaitedOn + 1> futexes{};
  uint32_t count = 0;
  bool has_full_word = false;
};

Doorbells::Bell::Bell(Doorbells& all, std::atomic<uint32_t>& word, uint32_t level,
                      std::function<void()> on_ring)
    : all_(all) {
  const std::lock_guard lock(all.mutex_);
  entry_ = all.entries_.emplace(all.entries_.begin(), word, level, std::move(on_ring));
  all.Interrupt();
}

Doorbells::Bell::~Bell() {
  const std::lock_guard lock(all_.mutex_);
  all_.entries_.erase(entry_);
}

void Doorbells::Bell::Answer() {
  // The lock keeps the listening thread from seeing the full word without the mark, and ringing
  // twice. Most answers are routine ones to a bell that has not rung, and need no lock.
  std::unique_lock lock(all_.mutex_, std::defer_lock);
  if (entry_->is_pending) lock.lock();
  // The word guards no data: it only says when to look.
  if (entry_->word.load(std::memory_order_relaxed) != 0) entry_->word = 0;
  if (lock) entry_->is_pending = false;
}

Doorbells::Doorbells(bool may_wait) : may_wait_(may_wait), thread_([this] { Listen(); }) {}

Doorbells::~Doorbells() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
    Interrupt();
  }
  thread_.join();
}

void Doorbells::Interrupt() {
  ++interruptions_;
  syscall(SYS_futex, &interruptions_, FUTEX_WAKE, 1);
}

bool Doorbells::RingWhatIsDue(size_t count) {
  bool has_rung = false;
  for (auto next = entries_.begin(); next != entries_.end() && count-- > 0;) {
    const auto entry = next++;
    if (entry->word.load(std::memory_order_relaxed) < entry->level) continue;
    if (entry->is_pending.exchange(true)) continue;
    entry->on_ring();
    entries_.splice(entries_.begin(), entries_, entry);
    has_rung = true;
  }
  return has_rung;
}

// A bell that is being answered stays in the list. The kernel compares the word only as the wait
// begins, so the next ring wakes this thread without anybody having to tell it of the answer.
void Doorbells::FillWaitList(WaitList& list) {
  for (const Entry& entry : entries_) {
    if (list.count == kMostWaitedOn) break;
    const uint32_t value = entry.word.load(std::memory_order_relaxed);
    // One that has reached its level since RingWhatIsDue must end the wait at once.
    const bool is_due = value >= entry.level && !entry.is_pending;
    list.Add(entry.word, is_due ? 0 : value);
    list.has_full_word |= value >= entry.level;
  }
  list.Add(interruptions_, interruptions_);
}

void Doorbells::Listen() {
  prctl(PR_SET_NAME, "doorbells");
  model::Nanos next_full_poll = 0;
  model::Nanos last_ring = 0;
  model::Nanos waits_again_at = 0;
  int idle_wake_ups = 0;
  std::unique_lock lock(mutex_);
  for (uint32_t interruptions = 0; !is_stopping_;) {
    const model::Nanos now = wire::SteadyNow();
    const bool polls_all = now >= next_full_poll;
    if (polls_all) next_full_poll = now + kSlowPoll;
    const bool has_rung = RingWhatIsDue(polls_all ? SIZE_MAX : kMostWaitedOn);
    if (has_rung) last_ring = now;
    const bool was_interrupted = std::exchange(interruptions, interruptions_) != interruptions_;
    idle_wake_ups = has_rung || polls_all || was_interrupted ? 0 : idle_wake_ups + 1;
    if (may_wait_ && now >= waits_again_at && idle_wake_ups >= kMostIdleWakeUps) {
      waits_again_at = now + kTimeWithoutWaiting;
    }

    if (!may_wait_ || now < waits_again_at) {
      const bool is_quiet = !may_wait_ && now - last_ring > model::kSecond;
      const timespec pause = wire::ToTimespec(is_quiet ? kSlowPoll : kQuickPoll);
      const bool is_empty = entries_.empty();
      idle_wake_ups = 0;
      lock.unlock();
      syscall(SYS_futex, &interruptions_, FUTEX_WAIT, interruptions, is_empty ? nullptr : &pause);
    } else {
      WaitList list;
      FillWaitList(list);
      // A full word might be zeroed and filled to the same value before the wait begins.
      const bool must_poll = entries_.size() > kMostWaitedOn || list.has_full_word;
      lock.unlock();
      const int error = list.Wait(must_poll ? next_full_poll : INT64_MAX);
      // EFAULT is for a word that has been unmapped meanwhile, and EAGAIN for one that has changed.
      if (error == ENOSYS || error == EPERM) may_wait_ = false;
    }
    lock.lock();
  }
}

}  // namespace tailfin::daemon
