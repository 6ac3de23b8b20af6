// The system calls that the agent makes, or has the attach stub and the loader make.
#pragma once

#include <linux/audit.h>
#include <sys/syscall.h>

#include <array>
#include <cstdint>

namespace tailfin::wire {

inline constexpr uint32_t kAuditArchitecture = AUDIT_ARCH_X86_64;

// perf_event_open is checked apart from these, since the agent can do without it.
inline constexpr std::array kAgentCalls{SYS_brk,
                                        SYS_clock_getres,
                                        SYS_clock_gettime,
                                        SYS_clone,
                                        SYS_clone3,
                                        SYS_close,
                                        SYS_close_range,
                                        SYS_connect,
                                        SYS_getcwd,
                                        SYS_sched_getaffinity,
                                        SYS_clock_nanosleep,
                                        SYS_restart_syscall,
                                        SYS_fcntl,
                                        SYS_fstat,
                                        SYS_ftruncate,
                                        SYS_futex,
                                        SYS_getdents64,
                                        SYS_geteuid,
                                        SYS_getpid,
                                        SYS_getrandom,
                                        SYS_getsockopt,
                                        SYS_gettid,
                                        SYS_ioctl,
                                        SYS_madvise,
                                        SYS_membarrier,
                                        SYS_memfd_create,
                                        SYS_mmap,
                                        SYS_mprotect,
                                        SYS_mremap,
                                        SYS_munlock,
                                        SYS_munmap,
                                        SYS_newfstatat,
                                        SYS_openat,
                                        SYS_poll,
                                        SYS_ppoll,
                                        SYS_prctl,
                                        SYS_pread64,
                                        SYS_prlimit64,
                                        SYS_read,
                                        SYS_readlink,
                                        SYS_recvmsg,
                                        SYS_rseq,
                                        SYS_rt_sigaction,
                                        SYS_rt_sigprocmask,
                                        SYS_rt_sigreturn,
                                        SYS_sendmsg,
                                        SYS_set_robust_list,
                                        SYS_signalfd4,
                                        SYS_socket,
                                        SYS_statx,
                                        SYS_tgkill,
                                        SYS_timer_create,
                                        SYS_timer_delete,
                                        SYS_timer_settime,
                                        SYS_tkill};

}  // namespace tailfin::wire
