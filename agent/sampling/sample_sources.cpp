#include "agent/sampling/sample_sources.hpp"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>

#include "agent/platform/signal_mask.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::agent {

// The kernel's encoding, which pthread_getcpuclockid offers only for a pthread_t.
clockid_t CpuClockOf(pid_t thread) {
  constexpr unsigned kPerThreadSchedulerClock = 6;
  return static_cast<clockid_t>(~static_cast<unsigned>(thread) << 3 | kPerThreadSchedulerClock);
}

int StartCpuTimer(pid_t thread, int signal, int64_t interval, int64_t delay, int64_t missed) {
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = signal;
  event.sigev_value = TimerValue(delay + missed);
  event._sigev_un._tid = thread;
  int timer = -1;
  if (syscall(SYS_timer_create, CpuClockOf(thread), &event, &timer) != 0) return -1;
  const itimerspec schedule{wire::ToTimespec(interval),
                            wire::ToTimespec(std::max<int64_t>(delay, 1))};
  syscall(SYS_timer_settime, timer, 0, &schedule, nullptr);
  return timer;
}

void DeleteTimer(int timer) {
  if (timer >= 0) syscall(SYS_timer_delete, timer);
}

int OpenPerfEvent(pid_t thread, int signal, PerfRole role, const settings::Settings& settings) {
  const bool is_clock = role == PerfRole::kCpuClock;
  perf_event_attr attributes{};
  attributes.size = sizeof attributes;
  attributes.type = is_clock ? uint32_t{PERF_TYPE_SOFTWARE} : settings.counter->type;
  attributes.config = is_clock ? uint64_t{PERF_COUNT_SW_CPU_CLOCK} : settings.counter->config;
  attributes.sample_period = is_clock ? settings.cpu_interval : settings.counter_period;
  attributes.disabled = 1;
  // A signal from inside a system call could make it fail with EINTR.
  attributes.exclude_kernel = 1;
  attributes.exclude_hv = 1;
  const auto fd = static_cast<int>(
      syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC));
  if (fd < 0) return -1;
  const f_owner_ex owner{F_OWNER_TID, thread};
  errno = EMFILE;
  if (SetPerfRole(fd, role) && fcntl(fd, F_SETOWN_EX, &owner) == 0 &&
      fcntl(fd, F_SETSIG, signal) == 0 && fcntl(fd, F_SETFL, O_ASYNC) == 0 &&
      ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) == 0) {
    return fd;
  }
  const ErrnoKept cause;
  ClosePerfEvent(fd);
  return -1;
}

void ClosePerfEvent(int descriptor) {
  if (descriptor < 0) return;
  close(descriptor);
  SetPerfRole(descriptor, PerfRole::kNone);
}

}  // namespace tailfin::agent
