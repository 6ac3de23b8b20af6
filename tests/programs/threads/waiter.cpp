// Threads that wait in known ways.
//
//   waiter kinds            one thread for each kind of wait, until its input ends
//   waiter brief FILE       three seconds of short waits
//   waiter spin             three seconds of computing
//   waiter unread COMMAND   becomes a command that may not read other processes' memory
//
// The second and third print the thread's life, CPU time and run-queue time, in nanoseconds.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstddef>
#include <fstream>
#include <iostream>
#include <thread>

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

namespace {

std::mutex held;
volatile unsigned sum;

template <class Wait>
void Start(const char* name, Wait wait) {
  std::thread([=] {
    prctl(PR_SET_NAME, name);
    wait();
  }).detach();
}

}  // namespace

extern "C" {

[[gnu::noinline]] void take_lock() {
  held.lock();
  sum = 0;
}
[[gnu::noinline]] void read_byte(int descriptor) {
  char byte = 0;
  sum = read(descriptor, &byte, 1);
}
[[gnu::noinline]] void flush_log(int file) { sum = pwrite(file, "x", 1, 0) + fsync(file); }
[[gnu::noinline]] void doze() { sum = usleep(300); }
[[gnu::noinline]] void compute() {
  for (int count = 0; count < 100'000; ++count) sum = sum * 31 + 1;
}
}

namespace {

int WaitInEachWay() {
  static int sockets[2], ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) != 0 || pipe(ends) != 0) return 1;
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    _exit(pause());
  }
  prctl(PR_SET_NAME, "holder");
  held.lock();
  Start("lock", take_lock);
  Start("socket", [] { read_byte(sockets[0]); });
  Start("pipe", [] { read_byte(ends[0]); });
  Start("sleep", [] { std::this_thread::sleep_for(1h); });
  Start("child", [=] { waitpid(child, nullptr, 0); });
  Start("poll", [] {
    pollfd both[] = {{ends[0], POLLIN, 0}, {sockets[0], POLLIN, 0}};
    poll(both, 2, -1);
  });
  Start("condition", [] {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable().wait(lock, [] { return false; });
  });
  std::cout << "ready" << std::endl;
  std::cin.ignore(1 << 20, EOF);
  _exit(0);
}

// It waits for a line before and after, so that a test can attach and dump.
template <class Step>
int Repeat(Step step) {
  std::cout << "ready" << std::endl;
  std::cin.get();
  Start("worker", [=] {
    const auto start = Clock::now();
    while (Clock::now() - start < 3s) step();
    int64_t cpu_time = 0, run_delay = 0;
    std::ifstream("/proc/thread-self/schedstat") >> cpu_time >> run_delay;
    std::cout << (Clock::now() - start).count() << ' ' << cpu_time << ' ' << run_delay << std::endl;
    pause();
  });
  std::cin.get();
  _exit(0);
}

int ExecWithoutReading(char** command) {
  sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{std::size(steps), steps};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
    return 1;
  return execv(command[0], command);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  if (mode == "kinds") return WaitInEachWay();
  if (mode == "spin") return Repeat(compute);
  if (mode == "unread" && argc > 2) return ExecWithoutReading(argv + 2);
  if (mode != "brief" || argc < 3) return 2;
  return Repeat([file = open(argv[2], O_CREAT | O_WRONLY, 0600)] {
    flush_log(file);
    doze();
    compute();
  });
}
