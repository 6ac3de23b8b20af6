// The system calls that the agent makes, or has the attach stub, the loader and a JVM make.
// tests/scenario/confined/agent_calls_test.cpp watches real processes, and names any that is
// missing.
#pragma once

#include <linux/audit.h>
#include <sys/syscall.h>

#include <array>
#include <cstdint>

namespace tailfin::sandbox {

#ifdef __x86_64__
inline constexpr uint32_t kAuditArchitecture = AUDIT_ARCH_X86_64;
#else
inline constexpr uint32_t kAuditArchitecture = AUDIT_ARCH_AARCH64;
#endif

// perf_event_open is checked apart from these, since the agent can do without it.
inline constexpr std::array kAgentCalls{
    SYS_bind,
    SYS_brk,
    SYS_clock_getres,
    SYS_clock_gettime,
    SYS_clock_nanosleep,
    SYS_clone,
    SYS_clone3,
    SYS_close,
    SYS_close_range,
    SYS_connect,
    SYS_dup,
    SYS_exit,
    SYS_fcntl,
    SYS_fstat,
    SYS_ftruncate,
    SYS_futex,
    SYS_getcwd,
    SYS_getdents64,
    SYS_geteuid,
    SYS_getpid,
    SYS_getrandom,
    SYS_getrusage,
    SYS_getsockname,
    SYS_getsockopt,
    SYS_gettid,
    SYS_ioctl,
    SYS_lseek,
    SYS_madvise,
    SYS_membarrier,
    SYS_memfd_create,
    SYS_mlock2,
    SYS_mmap,
    SYS_mprotect,
    SYS_mremap,
    SYS_munlock,
    SYS_munmap,
    SYS_newfstatat,
    SYS_openat,
    SYS_ppoll,
    SYS_prctl,
    SYS_pread64,
    SYS_prlimit64,
    SYS_read,
    SYS_recvfrom,
    SYS_recvmsg,
    SYS_restart_syscall,
    SYS_rseq,
    SYS_rt_sigaction,
    SYS_rt_sigprocmask,
    SYS_rt_sigreturn,
    SYS_rt_sigtimedwait,
    SYS_rt_tgsigqueueinfo,
    SYS_sched_getaffinity,
    SYS_sched_yield,
    SYS_sendmsg,
    SYS_sendto,
    SYS_set_robust_list,
    SYS_setsockopt,
    SYS_shutdown,
    SYS_sigaltstack,
    SYS_signalfd4,
    SYS_socket,
    SYS_socketpair,
    SYS_statx,
    SYS_sysinfo,
    SYS_tgkill,
    SYS_timer_create,
    SYS_timer_delete,
    SYS_timer_settime,
    SYS_times,
    SYS_tkill,
    SYS_uname,
    SYS_write,
#ifdef __x86_64__
    SYS_access,
    SYS_lstat,
    SYS_mkdir,
    SYS_poll,
    SYS_readlink,
    SYS_rmdir,
    SYS_stat,
    SYS_unlink,
#else
    SYS_faccessat,
    SYS_mkdirat,
    SYS_readlinkat,
    SYS_unlinkat,
#endif
};

// What HotSpot calls besides when a tool attaches to it. systemd's ~@privileged kills for chown.
#ifdef __x86_64__
inline constexpr std::array kJvmAttachCalls{SYS_accept,  SYS_chmod,  SYS_chown,
                                            SYS_getegid, SYS_listen, SYS_rename};
#else
inline constexpr std::array kJvmAttachCalls{SYS_accept,  SYS_fchmodat, SYS_fchownat,
                                            SYS_getegid, SYS_listen,   SYS_renameat};
#endif

}  // namespace tailfin::sandbox
