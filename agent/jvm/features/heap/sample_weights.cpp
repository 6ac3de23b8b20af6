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
};
constinit thread_local ByteAccount byte_account;

bool NeedsCorrection() {
  return vm.version < 25 && byte_count.retired_bytes != kAbsent && byte_count.buffer != kAbsent &&
         byte_count.start != kAbsent && byte_count.top != kAbsent;
}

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

}  // namespace

int32_t PrepareSampleWeights(int32_t interval) {
  if (sampling_period == 0) {
    byte_count = {FindVmField("Thread::_allocated_bytes"), FindVmField("Thread::_tlab"),
                  FindVmField("ThreadLocalAllocBuffer::_start"),
                  FindVmField("ThreadLocalAllocBuffer::_top")};
  }
  reported_interval = IntervalOfJvm(interval);
  ++sampling_period;
  return IntervalOfJvm(interval);
}

// No report will follow the thread's last bytes. So its first one is credited with their mean,
// which also makes the sum true for threads that are too short to have a report each.
void CountBytesOfNewThread() { byte_account = {sampling_period, 0, reported_interval}; }

uint64_t WeighReportedObject(uint64_t size, int32_t interval) {
  const int32_t of_jvm = IntervalOfJvm(interval);
  const ThreadRecord* const thread = NeedsCorrection() ? CurrentJavaThread() : nullptr;
  const uint64_t bytes = thread != nullptr ? BytesBehindReport(thread->vm_thread, size, of_jvm)
                                           : agent::WeightOfSample(size, of_jvm);
  if (of_jvm == interval || bytes >= static_cast<uint64_t>(interval)) return bytes;
  return agent::DrawBelow(interval) < bytes ? interval : 0;
}

}  // namespace tailfin::jvm
