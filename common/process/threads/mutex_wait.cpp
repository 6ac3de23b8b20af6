#include "common/process/threads/mutex_wait.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>

#include "common/process/symbols/process_memory.hpp"

namespace tailfin::threads {

// The kernel knows only an address. What lies there counts as a mutex if each field fits.
std::optional<MutexWait> FindMutexWait(pid_t pid, const BlockedCall& call) {
  // A call with a time limit goes on as this one after a stop.
  if (call.number != SYS_futex && call.number != SYS_restart_syscall) return std::nullopt;
  const auto [address, operation, expected, limit, unused, bits] = call.arguments;
  struct {
    uint32_t word, depth;
    pid_t owner;
    uint32_t users, kind;
  } mutex{};
  symbols::ReadProcessMemory(pid, address, sizeof mutex)
      .copy(reinterpret_cast<char*>(&mutex), sizeof mutex);
  constexpr uint32_t kContended = 2, kAllKinds = 0x3ff;
  constexpr pid_t kHighestId = 1 << 22;
  constexpr uint64_t kLockInheritingByClock = 13;
  const uint64_t command = operation & FUTEX_CMD_MASK;
  // A robust mutex, and one that passes on priority, have the owner in the word as well.
  const bool names_owner = (mutex.word & FUTEX_TID_MASK) == static_cast<uint32_t>(mutex.owner);
  const bool fits =
      command == FUTEX_LOCK_PI || command == kLockInheritingByClock
          ? names_owner
          : (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) &&
                mutex.word == static_cast<uint32_t>(expected) &&
                (mutex.word == kContended || (names_owner && (mutex.word & FUTEX_WAITERS) != 0));
  if (!fits || mutex.owner <= 0 || mutex.owner > kHighestId || mutex.users == 0 ||
      mutex.kind > kAllKinds)
    return std::nullopt;
  return MutexWait{address, mutex.owner, limit != 0};
}

}  // namespace tailfin::threads
