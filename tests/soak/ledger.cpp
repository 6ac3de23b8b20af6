#include "tests/soak/ledger.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/error.hpp"
#include "format/model/loss.hpp"
#include "format/tfin/reader.hpp"

namespace tailfin::soak {
namespace {

constexpr uint64_t kFactor = 6364136223846793005;

struct Contents final : model::Sink {
  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    dropped += model::CountDropped(chunk.constants, batch);
    for (const model::EventTable& table : batch.tables) {
      const model::EventType& type = chunk.constants.types[table.type];
      for (size_t row = 0; row < table.rows(); ++row) {
        const auto field = [&](const char* name) {
          return table.field(type.FindField(name).value(), row);
        };
        if (type.name == "soak.Step") steps.emplace_back(field("number"), field("sum"));
        if (type.name != model::kLossTypeName) continue;
        const std::string_view cause = batch.strings[field("cause")];
        // A dump also marks a chunk that is evicted as it begins, which the daemon has counted.
        has_gap |= field("count") == 0 && cause != "evicted from the repository";
        if (causes.find(cause) == std::string::npos) causes.append(cause).append("; ");
        // A daemon that stops on the full disk loses its own events, and none of the worker's.
        if (cause.starts_with("the disk took no more, and the daemon ended")) {
          dropped -= field("count");
          continue;
        }
        has_other_cause |= cause != "buffer full" && field("count") != 0;
      }
    }
  }

  std::vector<std::pair<uint64_t, uint64_t>> steps;
  uint64_t dropped = 0;
  bool has_gap = false;
  bool has_other_cause = false;
  std::string causes;
};

}  // namespace

// By doubling: `factor` and `term` are what a power of two of steps does to a sum.
uint64_t SumAfter(uint64_t events) {
  uint64_t sum = 0;
  for (uint64_t factor = kFactor, term = 1; events != 0; events /= 2) {
    if (events % 2 != 0) sum = sum * factor + term;
    term += term * factor;
    factor *= factor;
  }
  return sum;
}

Ledger Ledger::Balance(const std::string& dump, const Facts& facts) {
  Contents contents;
  const auto on_damage = [](const model::Damage& damage) { throw Error(damage.reason); };
  const File file = File::Open(dump);
  tfin::Read(file, file.Size(), {.on_damage = on_damage, .strict = true}, contents);
  auto& steps = contents.steps;
  std::ranges::sort(steps);
  // It may have died between an event and the count of it, or have gone on since.
  const uint64_t emitted = std::max(facts.emitted, steps.empty() ? 0 : steps.back().first + 1);
  const auto require = [&](bool holds, const char* fault) {
    if (holds) return;
    throw Error(fmt::format("{}: {} emitted, {} kept from number {}, {} dropped, {} evicted; {}",
                            fault, emitted, steps.size(), steps.empty() ? 0 : steps[0].first,
                            contents.dropped, facts.evicted, contents.causes));
  };
  require(std::ranges::adjacent_find(steps) == steps.end(), "an event is repeated");
  for (const auto& [number, sum] : steps) require(sum == SumAfter(number + 1), "an event is wrong");
  require(!contents.has_other_cause, "events were lost for a cause that never came about");
  require(contents.has_gap == facts.may_have_gap, "a gap is marked wrongly, or not at all");

  // Eviction takes the oldest, and a gap the newest. All between is kept or dropped.
  const uint64_t from = facts.evicted == 0 ? 0 : steps.empty() ? emitted : steps.front().first;
  const uint64_t to = !contents.has_gap ? emitted : steps.empty() ? from : steps.back().first + 1;
  const uint64_t missing = to - from - steps.size();
  require(missing <= contents.dropped, "events are neither kept nor dropped");
  require(to - steps.size() <= facts.evicted + contents.dropped,
          "events are not counted as evicted");
  if (facts.is_exact && facts.evicted == 0 && !contents.has_gap) {
    require(contents.dropped - missing <= 1, "more are counted as dropped than are missing");
  }
  return {emitted, steps.size(), missing, from, emitted - to};
}

void Ledger::Add(const Ledger& other) {
  emitted += other.emitted;
  kept += other.kept;
  dropped += other.dropped;
  evicted += other.evicted;
  in_gaps += other.in_gaps;
}

}  // namespace tailfin::soak
