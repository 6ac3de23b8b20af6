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

// One word, so that a sampler reads all of it at once.
struct alignas(8) AllocationSettings {
  // In Configure. It refuses --leaks if the heap's table cannot be had.
  static AllocationSettings Of(const settings::Settings& settings, wire::Heap heap);
  bool operator==(const AllocationSettings&) const = default;

  int32_t interval = 0;  // 0 is off.
  uint16_t records = false;
  uint16_t watches_leaks = false;
};

// These four neither lock nor allocate.
uint64_t WeightOfSample(uint64_t size, int32_t interval);
int64_t DrawBytesToNextSample(int32_t interval);
// A number below `limit`.
uint64_t DrawBelow(uint64_t limit);
// For a class that is only a name, such as an array's or "malloc".
wire::TraceId UseNamedClass(Writer& writer, std::string_view name);

// Writes the event, if the settings ask for it, and sets the object's thread. True if all that the
// object names has been announced and it is to be watched.
bool RecordAllocation(Writer& writer, AllocationSettings settings, wire::SampledObject& object,
                      uint64_t weight);

// When there is no room for both, one of two objects stands for both from then on. Choosing it by
// weight keeps every sum unbiased.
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
  // Null unless it is open. Also in a child of any kind of fork, which lacks the memory.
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
