#include "agent/jvm/features/heap/sample_weights.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "agent/core/allocations.hpp"
#include "agent/jvm/vm/java_threads.hpp"

namespace tailfin::jvm {
namespace {

constexpr int32_t kLongestTrueInterval = 64 << 10;

// Written once, before the JVM is told of the callback.
struct {
  Place retired_bytes = kAbsent, buffer = kAbsent, start = kAbsent, top = kAbsent;
} byte_count;

// Counts the changes of the interval; a thread's account is of one. It guards no data.
constinit std::atomic<uint32_t> sampling_period{0};
constinit std::atomic<int32_t> reported_interval{0};  // What the JVM was asked for. No partner.

struct ByteAccount {
  uint32_t period = 0;
  int64_t counted = 0;     // The thread's bytes as of its last report.
  int64_t unreported = 0;  // Bytes between the reported objects that no sample stands for yet.
  uint32_t born_in = 0;    // The period in which the thread began, if it has.
  int64_t weighed = 0;     // By its reports since then, without what they took from the balance.
};
constinit thread_local ByteAccount byte_account;

// What short threads have allocated beyond their weights. It is only a sum, and has no partner.
constinit std::atomic<int64_t> short_threads_balance{0};

bool HasByteCount() {
  return byte_count.retired_bytes != kAbsent && byte_count.buffer != kAbsent &&
         byte_count.start != kAbsent && byte_count.top != kAbsent;
}

bool NeedsCorrection() { return vm.version < 25 && HasByteCount(); }

int32_t IntervalOfJvm(int32_t interval) {
  return NeedsCorrection() ? std::min(interval, kLongestTrueInterval) : interval;
}

// The collector may take the buffer away meanwhile. The next reading makes up for the error.
int64_t AllocatedBytes(Address vm_thread) {
  const Address buffer = vm_thread + byte_count.buffer;
  const auto start = Load<int64_t>(buffer + byte_count.start);
  const auto top = Load<int64_t>(buffer + byte_count.top);
  return Load<int64_t>(vm_thread + byte_count.retired_bytes) +
         (start != 0 && top > start ? top - start : 0);
}

// A reported object stands for itself, and for a part of the bytes that went unreported. A small
// object takes them all. A large one is nearly always reported, so they are not of its kind.
uint64_t BytesBehindReport(Address vm_thread, uint64_t size, int32_t interval) {
  ByteAccount& account = byte_account;
  const int64_t total = AllocatedBytes(vm_thread);
  const int64_t gap = total - std::exchange(account.counted, total) - static_cast<int64_t>(size);
  const uint32_t period = sampling_period;
  if (std::exchange(account.period, period) == period) {
    account.unreported += gap;
  } else {
    account.unreported = interval;  // The gap began before sampling did. This is its mean.
  }
  const auto expected = static_cast<int64_t>(agent::WeightOfSample(size, interval) - size);
  const int64_t taken =
      std::max<int64_t>(account.unreported, 0) * std::min<int64_t>(expected, interval) / interval;
  account.unreported -= taken;
  return size + taken;
}

// The JVM seeds its random numbers with the address of each new thread, and addresses are used
// again. So threads that follow each other have the same first report, or all have none. What that
// gets wrong in those that have ended goes to the first report of the next.
uint64_t Balanced(uint64_t bytes, uint64_t size, int32_t interval) {
  constexpr int64_t kMostIntervals = 16;
  ByteAccount& account = byte_account;
  const auto plain = static_cast<int64_t>(bytes);
  if (account.born_in != sampling_period ||
      std::exchange(account.weighed, account.weighed + plain) != 0) {
    return bytes;
  }
  const int64_t taken = std::clamp(short_threads_balance.load(),
                                   std::min<int64_t>(static_cast<int64_t>(size) - plain, 0),
                                   kMostIntervals * interval);
  short_threads_balance -= taken;
  return plain + taken;
}

}  // namespace

int32_t PrepareSampleWeights(int32_t interval) {
  if (sampling_period == 0) {
    byte_count = {FindVmField("Thread::_allocated_bytes"), FindVmField("Thread::_tlab"),
                  FindVmField("ThreadLocalAllocBuffer::_start"),
                  FindVmField("ThreadLocalAllocBuffer::_top")};
  }
  reported_interval = IntervalOfJvm(interval);
  short_threads_balance = 0;
  ++sampling_period;
  return IntervalOfJvm(interval);
}

// No report will follow the thread's last bytes. So its first one is credited with their mean,
// which also makes the sum true for threads that are too short to have a report each.
void CountBytesOfNewThread() {
  byte_account = {sampling_period, 0, reported_interval, sampling_period};
}

void SettleBytesOfEndingThread(int32_t interval) {
  constexpr int64_t kIntervalsOfShortThread = 8, kLargestBalance = 256;
  const ThreadRecord* const thread = CurrentJavaThread();
  if (thread == nullptr || sampling_period == 0 || byte_account.born_in != sampling_period ||
      !HasByteCount())
    return;
  const int64_t total = AllocatedBytes(thread->vm_thread), of_jvm = IntervalOfJvm(interval);
  if (total > kIntervalsOfShortThread * of_jvm) return;
  short_threads_balance += total - byte_account.weighed;
  // Old errors must not go to other code for ever.
  if (std::abs(short_threads_balance) > kLargestBalance * of_jvm) short_threads_balance = 0;
}

uint64_t WeighReportedObject(uint64_t size, int32_t interval) {
  const int32_t of_jvm = IntervalOfJvm(interval);
  const ThreadRecord* const thread = NeedsCorrection() ? CurrentJavaThread() : nullptr;
  const uint64_t bytes =
      Balanced(thread != nullptr ? BytesBehindReport(thread->vm_thread, size, of_jvm)
                                 : agent::WeightOfSample(size, of_jvm),
               size, of_jvm);
  if (of_jvm == interval || bytes >= static_cast<uint64_t>(interval)) return bytes;
  return agent::DrawBelow(interval) < bytes ? interval : 0;
}

}  // namespace tailfin::jvm
