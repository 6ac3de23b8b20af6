// What sampling the Java heap and the native one have in common.
//
// Samples fall on allocated bytes as a Poisson process, so no rhythm in the program can hide from
// them, and an object's chance to be sampled follows from its size alone. It then stands for its
// size divided by that chance, which makes every sum of weights an unbiased estimate.
#pragma once

#include "agent/core/writer.hpp"
#include "format/wire/live_objects.hpp"

namespace tailfin::settings {
struct Settings;
}

namespace tailfin::agent {

inline constexpr int32_t kIntervalForLeaks = 512 << 10;

// Maps the heap's table in the stream that is live. False for want of memory.
bool OpenLiveTable(wire::Heap heap);

// These settings fill one word, so that a sampler reads them all at once.
struct alignas(8) AllocationSettings {
  // Call it in Configure. It refuses --leaks if there is no memory for the heap's live table.
  static AllocationSettings Of(const settings::Settings& settings, wire::Heap heap);
  bool operator==(const AllocationSettings&) const = default;

  int32_t interval = 0;  // 0 is off.
  uint16_t records = false;
  uint16_t watches_leaks = false;
};

// These four neither lock nor allocate.
uint64_t WeightOfSample(uint64_t size, int32_t interval);
int64_t DrawBytesToNextSample(int32_t interval);
// Gives a random number below `limit`.
uint64_t DrawBelow(uint64_t limit);
// Announces a class that is only a name, such as an array's or "malloc".
wire::TraceId UseNamedClass(Writer& writer, std::string_view name);

// Writes the event, if the settings ask for it, and sets the object's thread. Gives true if the
// object is to be watched for leaks; all that it names has been announced then.
bool RecordAllocation(Writer& writer, AllocationSettings settings, wire::SampledObject& object,
                      uint64_t weight);

// When two objects want one entry of the live table, one of them carries both weights from then on.
// Choosing it at random by weight keeps every sum unbiased.
inline bool TakesPlaceOf(uint64_t newcomer_weight, const wire::LiveObject& resident) {
  return DrawBelow(newcomer_weight + resident.weight.load(std::memory_order_relaxed)) <
         newcomer_weight;
}

// One heap's table in the shared memory of the stream that is live.
class LiveTableHandle {
 public:
  explicit constexpr LiveTableHandle(wire::Heap heap) : heap_(heap) {}

  // Begins with an empty table, if a stream is live.
  void Open();
  // Leaves the entries as they are, for later dumps.
  void Freeze();
  // Gives null unless the table is open, and also in a forked child, which lacks the memory.
  wire::LiveTable* get() const {
    Stream* const stream = stream_.load(std::memory_order_acquire);
    return stream != nullptr && stream == Stream::Live() ? FindLiveTable(stream->layout(), heap_)
                                                         : nullptr;
  }

 private:
  wire::Heap heap_;
  std::atomic<Stream*> stream_{nullptr};  // Open's release pairs with get's acquire.
};

}  // namespace tailfin::agent
