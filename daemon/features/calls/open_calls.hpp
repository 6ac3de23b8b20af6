// Reads the stacks of open calls out of shared memory, while their threads run, hang or are dead.
//
// A thread commits a call's record and then pops the call. So of a reading and the drain that
// follows it, at least one has each call, and the drain strikes out those that both have.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "daemon/ingest/definitions.hpp"
#include "daemon/ingest/shared_memory.hpp"
#include "daemon/ingest/tick_converter.hpp"

namespace tailfin::daemon {

class CallRows;

// What open calls name, which must stay defined however many epochs they last.
void AddArtifactsOfOpenCalls(const SharedMemory& memory, std::vector<ArtifactKey>& all);

class OpenCalls {
 public:
  OpenCalls() = default;
  explicit OpenCalls(const SharedMemory& memory);

  bool empty() const { return calls_.empty(); }
  void StrikeOut(wire::Ticks start, uint32_t method) {
    if (start > newest_start_) return;
    if (const auto found = calls_.find({start, method}); found != calls_.end()) calls_.erase(found);
  }
  // Takes up to `most` of them, as calls that last until `now`.
  void MoveTo(CallRows& rows, const TickConverter& clock, model::Nanos now, size_t most);

 private:
  struct Entry {
    wire::CallDetails details;
    std::string values;
  };

  void Read(const SharedMemory& memory, const wire::ThreadSlot& slot, size_t& bytes_left);

  // By start and method. A thread's id would not do, since it changes with the thread's name.
  std::multimap<std::pair<wire::Ticks, uint32_t>, Entry> calls_;
  wire::Ticks newest_start_ = 0;
};

}  // namespace tailfin::daemon
