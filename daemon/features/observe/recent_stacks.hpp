// The stacks of each thread's latest CPU samples, whether the agent or the daemon took them. A
// thread's time in the run queue is shared among those.
#pragma once

#include <unordered_map>
#include <vector>

#include "daemon/ingest/chunk_series.hpp"

namespace tailfin::daemon {

// All ids are those of the open chunk, and it forgets them with that chunk.
class RecentStacks {
 public:
  void Note(ChunkSeries& series, model::Id thread, model::Id stack);
  // Notes the CPU samples that wait for the next block.
  void NoteWaitingRows(ChunkSeries& series);
  // Gives at most `most`, evenly chosen, and forgets them all.
  std::vector<model::Id> Take(ChunkSeries& series, model::Id thread, size_t most);

 private:
  std::vector<model::Id>& StacksOf(ChunkSeries& series, model::Id thread);

  uint64_t generation_ = 0;
  std::unordered_map<uint64_t, std::vector<model::Id>> by_os_id_;
};

}  // namespace tailfin::daemon
