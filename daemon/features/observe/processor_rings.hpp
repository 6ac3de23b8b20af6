// The rings that all of the daemon's perf events write to, and sets of such events.
//
// Each processor has two. Changes, such as a fork, wake the reader at once, since a short process
// must be met while it lives. Samples can wait, and a flood of them never costs a change.
#pragma once

#include <poll.h>

#include <list>
#include <unordered_map>
#include <vector>

#include "common/process/perf/perf_ring.hpp"
#include "common/settings/counters.hpp"
#include "daemon/features/observe/perf_records.hpp"

namespace tailfin::daemon {

// What the records of one event mean.
struct EventSource {
  enum class Kind : uint8_t { kChanges, kProcessorClock, kThreadClock, kCounter };

  Kind kind = Kind::kChanges;
  int64_t period = 0;
  const settings::Counter* counter = nullptr;
  uint64_t set = 0;        // EventSet::id
  pid_t first_thread = 0;  // The one that it was opened on.
};

// Why perf_event_open has failed, and the next step.
std::string ExplainPerfError(int error);

class ProcessorRings {
 public:
  // Throws if perf events are denied.
  ProcessorRings();

  struct Batch {
    std::vector<perf::Record> records;  // In order of time.
    bool may_lack_changes = false;
  };
  // Whatever has caused a record is in the same batch or an earlier one.
  Batch Take();
  // Null once its set is closed.
  const EventSource* SourceOf(const perf::Record& record) const;

  void AddWatches(bool with_samples, std::vector<pollfd>& watched) const;
  size_t processor_count() const { return processors_.size(); }
  // Of the smallest ring of samples.
  size_t sample_bytes() const { return sample_bytes_; }

 private:
  friend class EventSet;

  // A ring belongs to an event of the daemon's own that reports nothing, so it outlives any other.
  struct Output {
    Output(int processor, size_t size, bool wakes_at_once);
    Descriptor owner;
    perf::Ring ring;
  };
  struct Processor {
    int number;
    std::optional<Output> changes = {}, samples = {};
  };

  std::list<Processor> processors_;
  size_t sample_bytes_ = 0;
  std::unordered_map<uint64_t, EventSource> sources_;  // By the event's id.
  uint64_t last_set_ = 0;
};

// Events that are closed together, with all that have been inherited from them.
class EventSet {
 public:
  explicit EventSet(ProcessorRings& rings) : rings_(rings), id_(++rings.last_set_) {}
  EventSet(const EventSet&) = delete;
  EventSet& operator=(const EventSet&) = delete;
  ~EventSet();

  // Opens an event on each processor. Gives 0, or an errno.
  int AddThread(const perf_event_attr& attributes, pid_t thread, EventSource source);
  // The same for whatever runs there. The events are disabled, and their samples pass through
  // `gate`, if there is one.
  int AddProcessors(perf_event_attr attributes, const Descriptor* gate, EventSource source);
  void Enable(bool is_on) const;

  uint64_t id() const { return id_; }
  size_t size() const { return events_.size(); }

 private:
  int Add(const perf_event_attr& attributes, const Descriptor* gate, EventSource source);

  ProcessorRings& rings_;
  const uint64_t id_;
  std::vector<std::pair<uint64_t, Descriptor>> events_;  // With their ids.
};

}  // namespace tailfin::daemon
