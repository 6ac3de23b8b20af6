// Usage: older_kernel VERSION|NUMBER,... COMMAND...
// Becomes a command for which calls fail as they do on an older Linux: those that 4.18, 5.4 or 5.10
// lacks, or those with the numbers given.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

namespace {

std::vector<sock_filter> steps;

void Load(uint32_t offset) { steps.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)); }

void FailIf(uint16_t comparison, uint32_t value, uint32_t error) {
  steps.push_back({static_cast<uint16_t>(BPF_JMP | comparison | BPF_K), 0, 1, value});
  steps.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error));
}

void FailByThirdArgument(uint32_t call, uint16_t comparison, uint32_t value, uint32_t error) {
  Load(offsetof(seccomp_data, nr));
  steps.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3));
  Load(offsetof(seccomp_data, args[2]));
  FailIf(comparison, value, error);
}

// New calls have had rising numbers since 5.1.
void Imitate(std::string_view version) {
  const uint32_t first_missing = version == "4.18"  ? SYS_pidfd_send_signal
                                 : version == "5.4" ? SYS_close_range
                                                    : SYS_epoll_pwait2;
  FailIf(BPF_JGE, first_missing, ENOSYS);
  constexpr uint32_t kPeerPidfd = 77;
  FailByThirdArgument(SYS_madvise, BPF_JGE, MADV_POPULATE_READ, EINVAL);
  FailByThirdArgument(SYS_getsockopt, BPF_JEQ, kPeerPidfd, ENOPROTOOPT);
  constexpr uint32_t kPidfdGetInfo = 0xc040ff0b;
  Load(offsetof(seccomp_data, nr));
  steps.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 3));
  Load(offsetof(seccomp_data, args[1]));
  FailIf(BPF_JEQ, kPidfdGetInfo, ENOTTY);
}

}  // namespace

int main(int /*count*/, char** arguments) {
  Load(offsetof(seccomp_data, nr));
  if (std::string_view(arguments[1]).find('.') != std::string_view::npos) {
    Imitate(arguments[1]);
  } else {
    for (char* next = arguments[1]; *next != '\0'; next += *next == ',' ? 1 : 0)
      FailIf(BPF_JEQ, strtoul(next, &next, 10), ENOSYS);
  }
  steps.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog program{static_cast<unsigned short>(steps.size()), steps.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0)
    execvp(arguments[2], arguments + 2);
  return perror(arguments[2]), 2;
}
