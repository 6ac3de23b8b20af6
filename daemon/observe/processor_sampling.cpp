#include "daemon/observe/processor_sampling.hpp"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "daemon/observe/perf_ring.hpp"
#include "daemon/observe/process_filter.hpp"

namespace tailfin::perf {
namespace {

// A BPF program sees the process ids of this namespace, whose inode is a constant of the kernel.
bool IsInInitialPidNamespace() {
  constexpr ino_t kInitial = 0xEFFFFFFC;
  struct stat space {};
  return stat("/proc/self/ns/pid", &space) == 0 && space.st_ino == kInitial;
}

// The event is never enabled.
bool TryFilteredClock() {
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = PERF_COUNT_SW_CPU_CLOCK;
  attributes.sample_period = 1'000'000'000;
  attributes.disabled = 1;
  const std::vector<int> processors = OnlineProcessors();
  const Descriptor clock =
      processors.empty() ? Descriptor() : OpenEvent(attributes, -1, processors[0]);
  if (!clock) return false;
  const ProcessFilter filter(1);
  return filter.LoadEnroller(1) && AttachProgram(clock, filter.LoadGate(1));
}

// A seccomp filter may answer these calls by killing the caller.
bool TryInChild() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return false;
  const Descriptor reading(ends[0]);
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_DUMPABLE, 0);
    _exit(TryFilteredClock() && write(ends[1], "y", 1) == 1 ? 0 : 1);
  }
  close(ends[1]);
  char answer = 0;
  const bool has_worked = TEMP_FAILURE_RETRY(read(reading.get(), &answer, 1)) == 1;
  if (child > 0) waitpid(child, nullptr, 0);
  return has_worked;
}

}  // namespace

bool CanSampleProcessors() {
  static const bool can =
      IsInInitialPidNamespace() && (prctl(PR_GET_SECCOMP) == 0 ? TryFilteredClock() : TryInChild());
  return can;
}

}  // namespace tailfin::perf
