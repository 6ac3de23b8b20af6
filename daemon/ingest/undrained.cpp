#include "daemon/ingest/undrained.hpp"

#include <tuple>

namespace tailfin::daemon {
namespace {

void CopyRecords(const BlockView& block, std::string& copy) {
  copy.assign(block.untrusted_records(), block.to - block.from);
  copy.append(EventDecoder::kSlack, '\0');
}

void AddLosses(const SharedMemory& memory, model::Nanos since, ChunkSeries& series) {
  const model::Nanos now = model::Now();
  const auto& counters = memory.header().losses;
  for (size_t cause = 0; cause < counters.size(); ++cause) {
    const wire::LossCounter& counter = counters[cause];
    const uint64_t events = counter.events - counter.events_reported.settled;
    if (events == 0) continue;
    series.chunk().AddLoss({{std::min(since, now), now},
                            wire::kLossCauseNames[cause],
                            events,
                            counter.bytes - counter.bytes_reported.settled,
                            counter.bytes});
  }
}

}  // namespace

void AddUndrainedDefinitions(const SharedMemory& memory, Definitions& definitions) {
  std::string copy;
  for (const BlockView& block : memory.ListBlocks()) {
    CopyRecords(block, copy);
    std::string_view rest = copy;
    std::string_view record;
    while (const uint32_t what = TakeRecord(rest, record)) {
      if (what < wire::kFirstTypeId) definitions.Add(record, block.epoch);
    }
  }
}

void CopyUndrained(const SharedMemory& memory, model::Nanos since, const Limits& limits,
                   ChunkSeries& series) {
  constexpr size_t kBytesPerBlock = 512 << 10;
  std::vector<BlockView> blocks = memory.ListBlocks();
  std::ranges::sort(
      blocks, {}, [](const BlockView& block) { return std::tuple(block.thread, block.sequence); });
  // After the listing, so that it finds all that the listed events name.
  AddUndrainedDefinitions(memory, series.definitions());
  TickConverter clock(memory.clock());
  clock.Update();
  const auto write = [&] {
    series.Gather(Phase::kWaiting);
    if (series.IsFull(limits)) series.Seal();
  };
  std::string copy;
  size_t bytes = 0;
  for (const BlockView& block : blocks) {
    CopyRecords(block, copy);
    bytes += copy.size();
    for (std::string_view rest(copy.data(), block.to - block.from); !rest.empty();) {
      series.decoder().Decode(rest, block, clock);
      if (rest.empty() && bytes < kBytesPerBlock) break;
      write();
      bytes = 0;
    }
  }
  AddLosses(memory, since, series);
  write();
}

}  // namespace tailfin::daemon
