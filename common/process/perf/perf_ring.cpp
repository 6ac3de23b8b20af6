#include "common/process/perf/perf_ring.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <sstream>

#include "common/base/error.hpp"

namespace tailfin::perf {

bool TrySafely(bool (*attempt)()) {
  if (prctl(PR_GET_SECCOMP) == 0) return attempt();
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return false;
  const Descriptor reading(ends[0]);
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_DUMPABLE, 0);
    _exit(attempt() && write(ends[1], "y", 1) == 1 ? 0 : 1);
  }
  close(ends[1]);
  char answer = 0;
  const bool has_worked = TEMP_FAILURE_RETRY(read(reading.get(), &answer, 1)) == 1;
  if (child > 0) waitpid(child, nullptr, 0);
  return has_worked;
}

Descriptor OpenEvent(perf_event_attr attributes, pid_t thread, int cpu) {
  static const bool is_survived =
      TrySafely([] { return syscall(SYS_perf_event_open, nullptr, 0, -1, -1, 0) < 0; });
  if (!is_survived) return errno = EPERM, Descriptor();
  attributes.size = sizeof attributes;
  return Descriptor(static_cast<int>(
      syscall(SYS_perf_event_open, &attributes, thread, cpu, -1, PERF_FLAG_FD_CLOEXEC)));
}

bool CanInheritInThreadsOnly() {
  static const bool can = [] {
    perf_event_attr attributes{};
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.config = PERF_COUNT_SW_DUMMY;
    attributes.inherit = attributes.inherit_thread = attributes.exclude_kernel = 1;
    return OpenEvent(attributes, 0, -1) || errno != EINVAL;
  }();
  return can;
}

// The list is as in "0-3,6".
std::vector<int> OnlineProcessors() {
  std::istringstream list(ReadWholeFile("/sys/devices/system/cpu/online")
                              .value_or("0-" + std::to_string(sysconf(_SC_NPROCESSORS_ONLN) - 1)));
  std::vector<int> processors;
  for (int first = 0; list >> first; list.ignore()) {
    int last = first;
    if (list.peek() == '-') list.ignore() >> last;
    while (first <= last) processors.push_back(first++);
  }
  return processors;
}

Ring::Ring(const Descriptor& event, size_t size) : size_(size) {
  constexpr size_t kSmallest = 64 << 10;
  for (;; size_ /= 2) {
    void* const base =
        mmap(nullptr, getpagesize() + size_, PROT_READ | PROT_WRITE, MAP_SHARED, event.get(), 0);
    if (base != MAP_FAILED) {
      control_ = static_cast<perf_event_mmap_page*>(base);
      return;
    }
    if (size_ <= kSmallest) {
      throw Error("no more memory may be locked for perf events; raise `ulimit -l` for the daemon");
    }
  }
}

Ring::~Ring() { munmap(control_, getpagesize() + size_); }

size_t Ring::DrainWhile(
    const std::function<bool(const perf_event_header&, std::string_view)>& take) {
  const std::string_view data(reinterpret_cast<const char*>(control_) + getpagesize(), size_);
  // The kernel is the partner of both: it releases the head, and acquires the tail.
  const uint64_t head = std::atomic_ref(control_->data_head).load(std::memory_order_acquire);
  const uint64_t first = control_->data_tail;
  for (uint64_t tail = first; tail != head;) {
    std::string_view record = data.substr(tail % size_);
    const auto header = Take<perf_event_header>(record);
    const size_t body_size = header.size - sizeof header;
    if (record.size() < body_size) {
      record = wrapped_.assign(record).append(data.substr(0, body_size - record.size()));
    }
    if (!take(header, record.substr(0, body_size))) break;
    tail += header.size;
    std::atomic_ref(control_->data_tail).store(tail, std::memory_order_release);
  }
  return std::atomic_ref(control_->data_head).load(std::memory_order_relaxed) - first;
}

}  // namespace tailfin::perf
