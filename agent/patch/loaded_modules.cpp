#include "agent/patch/loaded_modules.hpp"

#include <link.h>
#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <span>

#include "agent/native/modules.hpp"

namespace tailfin::agent {
namespace {

pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;
// The thread that holds the lock for its fork. Others only compare it with themselves.
constinit std::atomic<pthread_t> forking_thread{0};

// Not for ever: the link thread may be waiting for a lock that this thread holds.
void BeforeFork() {
  const timespec deadline = wire::ToTimespec(wire::SteadyNow() + 1'000'000'000);
  if (pthread_mutex_clocklock(&fork_lock, CLOCK_MONOTONIC, &deadline) == 0) {
    forking_thread = pthread_self();
  }
}

void AfterFork() {
  if (forking_thread != pthread_self()) return;
  forking_thread = 0;
  pthread_mutex_unlock(&fork_lock);
}

}  // namespace

ForkHeld::ForkHeld() {
  static constinit bool has_handlers = false;
  if (!std::exchange(has_handlers, true)) pthread_atfork(BeforeFork, AfterFork, AfterFork);
  pthread_mutex_lock(&fork_lock);
}

ForkHeld::~ForkHeld() { pthread_mutex_unlock(&fork_lock); }

void ForkHeld::ResetInChild() {
  forking_thread = 0;
  fork_lock = PTHREAD_MUTEX_INITIALIZER;
}

uint64_t CountModuleChanges(const ForkHeld& /*held*/) {
  uint64_t changes = 0;
  const auto count = [](dl_phdr_info* info, size_t, void* result) {
    *static_cast<uint64_t*>(result) = info->dlpi_adds + info->dlpi_subs;
    return 1;
  };
  dl_iterate_phdr(count, &changes);
  return changes;
}

void ForEachModule(const ForkHeld& /*held*/,
                   const std::function<void(const wire::LoadedModule&, int protection)>& visit) {
  const auto describe = [](dl_phdr_info* info, size_t, void* visitor) {
    const NativeModule module = DescribeModule(*info);
    if (module.path == "[vdso]" || module.Contains(reinterpret_cast<uint64_t>(&fork_lock)))
      return 0;
    for (const ElfW(Phdr) & segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
      const auto build_id = module.BuildIdText();
      (*static_cast<decltype(&visit)>(visitor))(
          {module.bias, module.bias + segment.p_vaddr, std::string(module.path), build_id.data()},
          PROT_READ | PROT_EXEC | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0));
      break;
    }
    return 0;
  };
  dl_iterate_phdr(describe, const_cast<void*>(static_cast<const void*>(&visit)));
}

}  // namespace tailfin::agent
