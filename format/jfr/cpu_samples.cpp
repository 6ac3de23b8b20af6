#include "format/jfr/cpu_samples.hpp"

#include <utility>

namespace tailfin::jfr {
namespace {

constexpr uint8_t kHasWeight = 1;
constexpr uint8_t kNeedsCompanion = 2;

void PackBytes(std::string_view bytes, Encoder& out) {
  out.Varint(bytes.size());
  out.Bytes(bytes);
}

std::string_view UnpackBytes(Cursor& in) { return in.Bytes(in.Count()); }

std::string PeriodText(model::Nanos period) {
  return period % model::kMillisecond == 0 ? std::to_string(period / model::kMillisecond) + " ms"
                                           : std::to_string(period) + " ns";
}

}  // namespace

void CpuSamples::Add(const Sample& sample) {
  if (sample.weight) weights_.emplace_back(sample.stack, std::max<model::Nanos>(*sample.weight, 0));
  records_.Byte((sample.weight ? kHasWeight : 0) | (sample.needs_companion ? kNeedsCompanion : 0));
  PackBytes(sample.public_event, records_);
  PackBytes(sample.companion, records_);
}

void CpuSamples::SetSettings(std::string_view records, std::string_view period_start) {
  settings_ = records;
  period_start_ = period_start;
}

// Each weight gets its place in a row in which those of one stack lie together. Then rounding
// leaves each stack's sum right to within one period, and the sum of all too.
std::string CpuSamples::Pack(model::Id stack_count, uint64_t& before) const {
  if (records_.size() == 0) return {};
  std::vector<uint64_t> places(stack_count + 1);
  for (const auto& [stack, weight] : weights_) places[stack] += weight;
  for (uint64_t& place : places) before += std::exchange(place, before);
  Encoder weights;
  for (const auto& [stack, weight] : weights_) {
    weights.Varint(places[stack]);
    weights.Varint(weight);
    places[stack] += weight;
  }
  Encoder out;
  for (const std::string_view part :
       {weights.bytes(), records_.bytes(), std::string_view(settings_),
        std::string_view(period_start_)}) {
    PackBytes(part, out);
  }
  return std::string(out.bytes());
}

void CpuSamples::Unpack(std::string_view packed, model::Nanos period, Encoder& out) {
  if (packed.empty()) return;
  Cursor parts(packed);
  Cursor weights(UnpackBytes(parts));
  Encoder record;
  for (Cursor records(UnpackBytes(parts)); records.left() != 0;) {
    const uint8_t flags = records.Byte();
    const std::string_view public_event = UnpackBytes(records);
    const std::string_view companion = UnpackBytes(records);
    uint64_t copies = 1;
    if ((flags & kHasWeight) != 0) {
      const uint64_t place = weights.Varint();
      copies = model::PeriodsIn(place, static_cast<model::Nanos>(weights.Varint()), period);
    }
    if (copies != 1 || (flags & kNeedsCompanion) != 0) {
      record.Clear();
      record.Bytes(companion);
      record.Varint(copies);
      out.Record(record.bytes());
    }
    for (; copies > 0; --copies) out.Record(public_event);
  }
  out.Bytes(UnpackBytes(parts));
  const std::string_view period_start = UnpackBytes(parts);
  if (period_start.empty()) return;
  record.Clear();
  record.Bytes(period_start);
  record.Text(PeriodText(period));
  out.Record(record.bytes());
}

}  // namespace tailfin::jfr
