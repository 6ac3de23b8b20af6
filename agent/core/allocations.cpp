#include "agent/core/allocations.hpp"

#include <bit>
#include <numbers>

#include "agent/core/agent.hpp"
#include "agent/core/thread_control.hpp"
#include "common/settings/settings.hpp"

namespace tailfin::agent {
namespace {

using wire::FieldKind;

// Stored before any settings that record are, which their reader acquires.
constinit std::atomic<EventType*> sample_type{nullptr};

[[gnu::tls_model("initial-exec")]] constinit thread_local uint64_t random_state = 0;

// SplitMix64.
uint64_t Mix(uint64_t value) {
  value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
  value = (value ^ value >> 27) * 0x94d049bb133111eb;
  return value ^ value >> 31;
}

uint64_t Random() {
  if (random_state == 0) {
    random_state = Mix(wire::SteadyNow()) ^ reinterpret_cast<uint64_t>(&random_state);
  }
  return Mix(random_state += 0x9e3779b97f4a7c15);
}

// The agent does without libm. Both of these are good to six digits.
double Logarithm(uint64_t number) {
  const int exponent = static_cast<int>(std::bit_width(number)) - 1;
  const double mantissa =
      static_cast<double>(number) / static_cast<double>(uint64_t{1} << exponent);
  const double ratio = (mantissa - 1) / (mantissa + 1);
  double series = 0;
  for (int odd = 11; odd > 0; odd -= 2) series = series * ratio * ratio + 1.0 / odd;
  return exponent * std::numbers::ln2 + 2 * ratio * series;
}

// 1 - exp(-expected): the chance for a small part, doubled again and again.
double ChanceOfAny(double expected) {
  constexpr int kDoublings = 12;
  const double part = std::min(expected, 40.0) / (1 << kDoublings);
  double chance = part - part * part / 2;
  for (int count = 0; count < kDoublings; ++count) chance *= 2 - chance;
  return chance;
}

}  // namespace

bool OpenLiveTable(wire::Heap heap) {
  Stream* const stream = Stream::Live();
  return stream != nullptr &&
         stream->layout().Open(AreaOf(heap), 0, sizeof(wire::LiveTable)) != nullptr;
}

AllocationSettings AllocationSettings::Of(const settings::Settings& settings, wire::Heap heap) {
  const bool watches_leaks = settings.leaks && OpenLiveTable(heap);
  if (settings.leaks && !watches_leaks) Fail(DescribeLackOfMemory("--leaks"));
  if (settings.alloc_interval == 0) {
    return {watches_leaks ? kIntervalForLeaks : 0, false, watches_leaks};
  }
  sample_type =
      RegisterType({"jdk.ObjectAllocationSample", "Object Allocation Sample", wire::kHasStack},
                   {{"objectClass", FieldKind::kClass},
                    {"weight", FieldKind::kLong, wire::Unit::kBytes},
                    {"objectSize", FieldKind::kLong, wire::Unit::kBytes}});
  return {static_cast<int32_t>(settings.alloc_interval), sample_type != nullptr, watches_leaks};
}

uint64_t WeightOfSample(uint64_t size, int32_t interval) {
  const auto bytes = static_cast<double>(std::max<uint64_t>(size, 1));
  return std::max(size, static_cast<uint64_t>(bytes / ChanceOfAny(bytes / interval)));
}

int64_t DrawBytesToNextSample(int32_t interval) {
  constexpr int kBits = 53;
  const double draw = kBits * std::numbers::ln2 - Logarithm((Random() >> (64 - kBits)) + 1);
  return static_cast<int64_t>(draw * interval);
}

uint64_t DrawBelow(uint64_t limit) { return Random() % std::max<uint64_t>(limit, 1); }

wire::TraceId UseNamedClass(Writer& writer, std::string_view name) {
  // Apart from the ids of loaded classes, which lie below, and of traced ones.
  constexpr wire::TraceId kNamed = wire::TraceId{1} << 58;
  const wire::TraceId id = kNamed | std::hash<std::string_view>()(name) % kNamed;
  writer.UseCached(wire::Artifact::kClass, id, [&] {
    writer.Define(wire::Artifact::kClass, id, {0, 0, 0, 0}, {name});
  });
  return id;
}

bool RecordAllocation(Writer& writer, AllocationSettings settings, wire::SampledObject& object,
                      uint64_t weight) {
  if (settings.records) {
    const Value values[] = {Number(object.klass), Number(weight), Number(object.size)};
    EmitOfRunningThread(writer, *sample_type, {object.time, 0, object.stack}, values);
  }
  if (!settings.watches_leaks) return false;
  object.thread = UseRunningThread(writer);
  if (object.thread == 0 && !settings.records) {
    current_thread->stream->CountLoss(wire::LossCause::kBufferFull, 0);
  }
  return object.thread != 0;
}

void LiveTableHandle::Open() {
  Stream* const stream = Stream::Live();
  wire::LiveTable* const found =
      stream != nullptr ? FindLiveTable(stream->layout(), heap_) : nullptr;
  if (found == nullptr) return;
  wire::LiveTable& table = *found;
  for (wire::LiveObject& entry : std::span(table.entries).first(table.used.exchange(0))) {
    entry.Become(wire::LiveObject::kFree);
  }
  table.frozen_at = 0;
  stream_.store(stream, std::memory_order_release);
}

void LiveTableHandle::Freeze() {
  if (wire::LiveTable* const table = get()) table->frozen_at = stream_.load()->Now();
  stream_ = nullptr;
}

}  // namespace tailfin::agent
