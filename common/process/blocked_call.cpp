#include "common/process/blocked_call.hpp"

#include <fmt/core.h>

#include <sys/uio.h>
#include <cinttypes>
#include <cstdio>

#include "common/base/file.hpp"

namespace tailfin {

// The file says "running", or has the number, the arguments if it is a call, and the two registers.
std::optional<BlockedCall> ReadBlockedCall(pid_t pid, pid_t thread) {
  const std::string line =
      ReadWholeFile(fmt::format("/proc/{}/task/{}/syscall", pid, thread)).value_or("");
  BlockedCall call;
  auto& [first, second, third, fourth, fifth, sixth] = call.arguments;
  const int count =
      sscanf(line.c_str(),
             "%" SCNd64 " %" SCNx64 " %" SCNx64 " %" SCNx64 " %" SCNx64 " %" SCNx64 " %" SCNx64
             " %" SCNx64 " %" SCNx64,
             &call.number, &first, &second, &third, &fourth, &fifth, &sixth, &call.sp, &call.pc);
  if (count == 3) call = {.sp = first, .pc = second};
  return call.pc != 0 ? std::optional(call) : std::nullopt;
}

bool IsTracingDenied(pid_t pid) {
  if (!ReadWholeFile(fmt::format("/proc/{}/syscall", pid)))
    return errno == EPERM || errno == EACCES;
  // A seccomp filter may deny the memory alone.
  char byte = 0;
  const iovec local{&byte, 1}, remote{nullptr, 1};
  return process_vm_readv(pid, &local, 1, &remote, 1, 0) < 0 && errno == EPERM;
}

}  // namespace tailfin
