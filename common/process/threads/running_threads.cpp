#include "common/process/threads/running_threads.hpp"

#include <poll.h>
#include <sys/ioctl.h>

#include <list>

#include "common/base/error.hpp"
#include "common/process/perf/perf_ring.hpp"
#include "common/process/perf/user_registers.hpp"

namespace tailfin::threads {
namespace {

// A record is smaller than 64 KiB.
constexpr size_t kRingSize = 64 << 10;
constexpr uint32_t kCopySize = 63 << 10;

struct Trap {
  Trap(pid_t id, Descriptor opened)
      : thread(id), event(std::move(opened)), ring(event, kRingSize) {}

  pid_t thread;
  Descriptor event;
  perf::Ring ring;
};

Descriptor OpenTrap(pid_t thread) {
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = PERF_COUNT_SW_CPU_CLOCK;
  attributes.sample_period = 20'000;
  attributes.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attributes.sample_regs_user = perf::kWalkRegisters;
  attributes.sample_stack_user = kCopySize;
  attributes.disabled = attributes.exclude_hv = 1;
  attributes.wakeup_events = 1;
  if (Descriptor event = perf::OpenEvent(attributes, thread, -1); event || errno != EACCES) {
    return event;
  }
  attributes.exclude_kernel = 1;
  return perf::OpenEvent(attributes, thread, -1);
}

void TakeSample(Trap& trap, Catch& caught) {
  trap.ring.DrainWhile([&](const perf_event_header& header, std::string_view body) {
    if (header.type != PERF_RECORD_SAMPLE ||
        perf::Take<uint64_t>(body) != PERF_SAMPLE_REGS_ABI_64) {
      return true;
    }
    CaughtThread& thread = caught.threads[trap.thread];
    thread.registers = perf::TakeRegisters(body, thread.interpreter);
    const auto room = perf::Take<uint64_t>(body);
    // The room for the copy is followed by how much of it is filled.
    std::string_view rest = body.substr(std::min<uint64_t>(room, body.size()));
    thread.stack = body.substr(0, perf::Take<uint64_t>(rest));
    return true;
  });
}

}  // namespace

Catch CatchRunning(const std::vector<pid_t>& ids, std::chrono::milliseconds patience) {
  using Clock = std::chrono::steady_clock;
  Catch caught;
  std::list<Trap> traps;
  for (const pid_t id : ids) {
    Descriptor event = OpenTrap(id);
    if (!event) {
      caught.is_denied |= errno == EACCES || errno == EPERM || errno == ENOSYS || errno == ENOENT;
      continue;
    }
    try {
      // The event turns itself off after one sample.
      ioctl(traps.emplace_back(id, std::move(event)).event.get(), PERF_EVENT_IOC_REFRESH, 1);
    } catch (const Error&) {
      break;  // No more memory may be locked. The caller asks again for the rest.
    }
  }
  const Clock::time_point deadline = Clock::now() + patience;
  while (!traps.empty()) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    std::vector<pollfd> events;
    for (const Trap& trap : traps) events.push_back({trap.event.get(), POLLIN, 0});
    if (left.count() <= 0 ||
        poll(events.data(), events.size(), static_cast<int>(left.count())) == 0)
      break;
    auto trap = traps.begin();
    for (const pollfd& event : events) {
      if (event.revents != 0) TakeSample(*trap, caught);
      trap = event.revents != 0 ? traps.erase(trap) : std::next(trap);
    }
  }
  return caught;
}

}  // namespace tailfin::threads
