#include "daemon/features/observe/processor_rings.hpp"

#include <sys/ioctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <bit>

#include "common/base/error.hpp"
#include "common/process/perf/process_filter.hpp"
#include "common/process/perf/processor_sampling.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

// Without privilege, a user may lock 512 KiB for each processor and `ulimit -l` on top.
size_t ChooseRingSize(size_t processors) {
  constexpr size_t kForAll = 32 << 20, kFreeForEach = 512 << 10;
  rlimit lockable{};
  getrlimit(RLIMIT_MEMLOCK, &lockable);
  const size_t total =
      perf::CanFilterProcessors() ? kForAll : std::min<size_t>(lockable.rlim_cur, kForAll);
  const size_t each = kFreeForEach + total / processors;
  return std::min<size_t>(std::bit_floor(each / 9 * 8), 4 << 20);
}

Descriptor OpenOwner(int processor, bool wakes_at_once) {
  perf_event_attr attributes = perf::QuietAttributes();
  attributes.disabled = 1;
  attributes.watermark = attributes.wakeup_watermark = wakes_at_once ? 1 : 0;
  Descriptor owner = perf::OpenEvent(attributes, getpid(), processor);
  if (!owner) throw Error("threads cannot be sampled from outside: " + ExplainPerfError(errno));
  return owner;
}

}  // namespace

std::string ExplainPerfError(int error) {
  const std::string reason = strerror(error);
  if (error == ENOENT || error == EOPNOTSUPP) {
    return "this machine has no such counter; page-faults works everywhere";
  }
  if (error == ESRCH) return "the process has ended";
  if (error == EMFILE) return reason + "; raise `ulimit -n` for the daemon";
  return reason +
         "; allow perf_event_open in kernel.perf_event_paranoid (2 or less) and seccomp, and run "
         "the daemon as the process's user";
}

ProcessorRings::Output::Output(int processor, size_t size, bool wakes_at_once)
    : owner(OpenOwner(processor, wakes_at_once)), ring(owner, size) {}

ProcessorRings::ProcessorRings() {
  for (const int number : perf::OnlineProcessors()) processors_.emplace_back().number = number;
  const size_t size = sample_bytes_ = ChooseRingSize(std::max<size_t>(processors_.size(), 1));
  // The small ones come first, since a ring settles for the memory that is left.
  for (Processor& processor : processors_)
    processor.changes.emplace(processor.number, size / 8, true);
  for (Processor& processor : processors_) {
    const Output& output = processor.samples.emplace(processor.number, sample_bytes_, false);
    sample_bytes_ = output.ring.size();
  }
}

// A record that is newer than the start of the batch stays in its ring, since its cause may lie in
// a ring that has been read already.
ProcessorRings::Batch ProcessorRings::Take() {
  constexpr size_t kLargestChange = 8192;
  Batch batch;
  const int64_t until = wire::SteadyNow();
  const auto take = [&](const perf_event_header& header, std::string_view body) {
    // In a time namespace the kernel's clock can be far ahead of ours.
    const int64_t time = perf::TimeOfRecord(header, body);
    if (time > until && time <= wire::SteadyNow()) return false;
    batch.records.push_back(perf::ParseRecord(header, body));
    return true;
  };
  for (Processor& processor : processors_) {
    // The kernel tells of a loss only with its next record, which may be too late for a guest.
    perf::Ring& changes = processor.changes.value().ring;
    batch.may_lack_changes |= changes.DrainWhile(take) + kLargestChange > changes.size();
    processor.samples.value().ring.DrainWhile(take);
  }
  std::ranges::stable_sort(batch.records, {}, &perf::Record::time);
  return batch;
}

const EventSource* ProcessorRings::SourceOf(const perf::Record& record) const {
  const auto found = sources_.find(record.event);
  return found == sources_.end() ? nullptr : &found->second;
}

void ProcessorRings::AddWatches(bool with_samples, std::vector<pollfd>& watched) const {
  for (const Processor& processor : processors_) {
    watched.push_back({processor.changes.value().owner.get(), POLLIN, 0});
    if (with_samples) watched.push_back({processor.samples.value().owner.get(), POLLIN, 0});
  }
}

EventSet::~EventSet() {
  for (const auto& [id, event] : events_) rings_.sources_.erase(id);
}

int EventSet::AddThread(const perf_event_attr& attributes, pid_t thread, EventSource source) {
  source.first_thread = thread;
  return thread > 0 ? Add(attributes, nullptr, source) : ESRCH;
}

int EventSet::AddProcessors(perf_event_attr attributes, const Descriptor* gate,
                            EventSource source) {
  attributes.disabled = 1;
  source.first_thread = -1;
  return Add(attributes, gate, source);
}

int EventSet::Add(const perf_event_attr& attributes, const Descriptor* gate, EventSource source) {
  source.set = id_;
  for (const ProcessorRings::Processor& processor : rings_.processors_) {
    const auto& output =
        source.kind == EventSource::Kind::kChanges ? processor.changes : processor.samples;
    Descriptor event = perf::OpenEvent(attributes, source.first_thread, processor.number);
    if (!event && errno == ENODEV) continue;  // The processor has gone offline.
    uint64_t id = 0;
    if (!event || (gate != nullptr && !perf::AttachProgram(event, *gate)) ||
        ioctl(event.get(), PERF_EVENT_IOC_ID, &id) != 0 ||
        ioctl(event.get(), PERF_EVENT_IOC_SET_OUTPUT, output.value().owner.get()) != 0) {
      return errno != 0 ? errno : EINVAL;
    }
    rings_.sources_[id] = source;
    events_.emplace_back(id, std::move(event));
  }
  return 0;
}

void EventSet::Enable(bool is_on) const {
  for (const auto& [id, event] : events_) {
    ioctl(event.get(), is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
  }
}

}  // namespace tailfin::daemon
