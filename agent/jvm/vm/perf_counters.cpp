#include "agent/jvm/vm/perf_counters.hpp"

#include "common/settings/pattern.hpp"

namespace tailfin::jvm {
namespace {

// Version 2 of the hsperfdata format, in the machine's byte order.
struct Prologue {
  uint32_t magic;
  uint8_t byte_order, major, minor, accessible;
  uint32_t used, overflow;
  int64_t modified;
  uint32_t first_entry, entries;
};

struct CounterEntry {
  uint32_t size, name, length;
  uint8_t type, flags, unit, variability;
  uint32_t data;
};

Address FindPrologue() {
  static constinit Place place = 0;
  if (place == 0) place = FindVmField("PerfMemory::_prologue");
  return place != kAbsent ? Load(place) : 0;
}

}  // namespace

std::vector<PerfCounter> PerfCounter::FindAll(std::string_view pattern) {
  std::vector<PerfCounter> found;
  const Address start = FindPrologue();
  const Prologue prologue = start != 0 ? Load<Prologue>(start) : Prologue{};
  if (prologue.major != 2) return found;
  for (size_t at = prologue.first_entry; at + sizeof(CounterEntry) <= prologue.used;) {
    const auto entry = Load<CounterEntry>(start + at);
    // The last one may be half made.
    if (entry.size == 0 || at + entry.size > prologue.used || entry.name >= entry.data) break;
    const auto* const name = reinterpret_cast<const char*>(start + at + entry.name);
    if (settings::MatchesPattern(pattern, {name, strnlen(name, entry.data - entry.name)})) {
      found.emplace_back(start + at + entry.data, entry.length);
    }
    at += entry.size;
  }
  return found;
}

PerfCounter PerfCounter::Find(std::string_view name) {
  const std::vector<PerfCounter> found = FindAll(name);
  return found.empty() ? PerfCounter() : found.front();
}

std::string_view PerfCounter::Text() const {
  if (length_ == 0) return "";
  const auto* const text = reinterpret_cast<const char*>(data_);
  return {text, strnlen(text, length_)};
}

int64_t Sum(const std::vector<PerfCounter>& counters) {
  int64_t sum = 0;
  for (const PerfCounter& counter : counters) sum += counter.Number();
  return sum;
}

}  // namespace tailfin::jvm
