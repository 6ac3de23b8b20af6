#include "tools/cli/kernel_needs.hpp"

#include <fmt/core.h>
#include <linux/close_range.h>
#include <linux/membarrier.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <csignal>
#include <future>

#include "common/process/perf/perf_ring.hpp"
#include "common/process/procfs.hpp"
#include "common/process/rooted_paths.hpp"

namespace tailfin::cli {
namespace {

bool SealsMemory() {
  const Descriptor file(memfd_create("tailfin-probe", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  return file && fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK) == 0;
}

bool WipesOnFork() {
  void* const page = mmap(nullptr, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const bool wipes = madvise(page, 1, MADV_WIPEONFORK) == 0;
  munmap(page, 1);
  return wipes;
}

bool MakesTimers() {
  sigevent event{};
  event.sigev_notify = SIGEV_NONE;
  int timer = 0;
  return syscall(SYS_timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &timer) == 0 &&
         syscall(SYS_timer_delete, timer) == 0;
}

bool SeparatesDescriptors() {
  const auto separate = [] {
    return syscall(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) == 0 || unshare(CLONE_FILES) == 0;
  };
  return std::async(std::launch::async, separate).get();
}

bool MakesSignalFiles() {
  const sigset_t none{};
  return static_cast<bool>(Descriptor(signalfd(-1, &none, SFD_CLOEXEC)));
}

bool HasBarriers() { return syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0) == 0; }

bool ReadsMemory() {
  char from = 0, to = 0;
  const iovec local{&to, 1}, remote{&from, 1};
  return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == 1;
}

bool FindsFiles() {
  const Descriptor place = LocateInRoot(Descriptor(open("/", O_PATH | O_CLOEXEC)), "/proc", 0);
  struct statx status {};
  return place && statx(place.get(), "", AT_EMPTY_PATH, STATX_INO, &status) == 0;
}

bool GivesRandomBytes() {
  char byte = 0;
  return getrandom(&byte, 1, 0) == 1;
}

struct Need {
  const char* call;
  bool (*is_met)();
  const char* loss;  // Null if nothing works without it.
};

constexpr const char* kNoAgent = "no process can have the agent";
constexpr const char* kNoFullAgent = "JVMs, events and tracing cannot have the full agent";
constexpr Need kNeeds[] = {
    {"getrandom", GivesRandomBytes, nullptr},
    {"statx", FindsFiles, "native code has no names"},
    {"memfd_create", SealsMemory, kNoAgent},
    {"madvise with MADV_WIPEONFORK", WipesOnFork, kNoAgent},
    {"timer_create", MakesTimers, "samples need perf events"},
    {"close_range, or else unshare,", SeparatesDescriptors, kNoFullAgent},
    {"signalfd", MakesSignalFiles, kNoFullAgent},
    {"membarrier", HasBarriers, "the buffers of idle threads are taken back late"},
    {"process_vm_readv", ReadsMemory, "waiting threads and Python have no stacks"}};

}  // namespace

std::vector<UnmetNeed> FindUnmetNeeds() {
  const int64_t filters = ProcessStatus::Read(getpid()).CountFilters();
  std::vector<UnmetNeed> unmet;
  for (const auto& [call, is_met, loss] : kNeeds) {
    if (perf::TrySafely(is_met)) continue;
    unmet.push_back({fmt::format("{} fails, so {}; it takes Linux 4.18{}", call,
                                 loss != nullptr ? loss : "nothing can be recorded",
                                 filters != 0 ? ", and a seccomp filter that allows it" : ""),
                     loss == nullptr, loss == kNoAgent || loss == kNoFullAgent});
  }
  if (filters == sandbox::kUncountedFilters) {
    unmet.push_back(
        {fmt::format("a process under a seccomp filter gets no agent from `run`, since {}",
                     sandbox::kWhyUncounted)});
  }
  return unmet;
}

}  // namespace tailfin::cli
