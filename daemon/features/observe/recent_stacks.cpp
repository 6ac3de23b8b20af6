#include "daemon/features/observe/recent_stacks.hpp"

#include "format/model/cpu_count.hpp"

namespace tailfin::daemon {

std::vector<model::Id>& RecentStacks::StacksOf(ChunkSeries& series, model::Id thread) {
  const uint64_t os_id = series.chunk().constants().threads[thread].os_id;
  if (std::exchange(generation_, series.generation()) != series.generation()) by_os_id_.clear();
  return by_os_id_[os_id];
}

void RecentStacks::Note(ChunkSeries& series, model::Id thread, model::Id stack) {
  constexpr size_t kMostOfThread = 256;
  if (thread == model::kNone || stack == model::kNone) return;
  std::vector<model::Id>& stacks = StacksOf(series, thread);
  if (stacks.size() == kMostOfThread)
    stacks.erase(stacks.begin(), stacks.begin() + kMostOfThread / 2);
  stacks.push_back(stack);
}

void RecentStacks::NoteWaitingRows(ChunkSeries& series) {
  OpenChunk& chunk = series.chunk();
  for (model::Id type = 1; type <= chunk.constants().types.count(); ++type) {
    if (chunk.constants().types[type].name != model::CpuSampleType().name) continue;
    const model::EventTable& table = chunk.Table(type);
    for (size_t row = 0; row < table.rows(); ++row)
      Note(series, table.thread(row), table.stack(row));
  }
}

std::vector<model::Id> RecentStacks::Take(ChunkSeries& series, model::Id thread, size_t most) {
  const std::vector<model::Id> all = std::exchange(StacksOf(series, thread), {});
  std::vector<model::Id> chosen(std::min(most, all.size()));
  for (size_t index = 0; index < chosen.size(); ++index) {
    chosen[index] = all[(2 * index + 1) * all.size() / (2 * chosen.size())];
  }
  return chosen;
}

}  // namespace tailfin::daemon
