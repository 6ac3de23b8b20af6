// Prints a seccomp filter for `bwrap --seccomp`. It allows what workload.c needs, with its loader
// and bwrap's own last steps, and kills the process for any other call.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/syscall.h>

static const unsigned kAllowed[] = {SYS_access,
                                    SYS_arch_prctl,
                                    SYS_brk,
                                    SYS_clock_gettime,
                                    SYS_clone,
                                    SYS_clone3,
                                    SYS_close,
                                    SYS_execve,
                                    SYS_exit,
                                    SYS_exit_group,
                                    SYS_fstat,
                                    SYS_futex,
                                    SYS_getpid,
                                    SYS_getrandom,
                                    SYS_gettid,
                                    SYS_madvise,
                                    SYS_mmap,
                                    SYS_mprotect,
                                    SYS_munmap,
                                    SYS_newfstatat,
                                    SYS_openat,
                                    SYS_pread64,
                                    SYS_prlimit64,
                                    SYS_read,
                                    SYS_rseq,
                                    SYS_rt_sigaction,
                                    SYS_rt_sigprocmask,
                                    SYS_rt_sigreturn,
                                    SYS_set_robust_list,
                                    SYS_set_tid_address,
                                    SYS_tgkill,
                                    SYS_wait4,
                                    SYS_write};

static void Print(struct sock_filter step) { fwrite(&step, sizeof step, 1, stdout); }

int main(void) {
  Print((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)));
  for (size_t i = 0; i < sizeof kAllowed / sizeof kAllowed[0]; ++i) {
    Print((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kAllowed[i], 0, 1));
    Print((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  }
  Print((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS));
  return 0;
}
