#include "daemon/ingest/fault_memory.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>

#include "format/base/error.hpp"

namespace tailfin::daemon {
namespace {

template <size_t kSize>
std::string CopyName(const char (&untrusted)[kSize]) {
  const std::string copy(untrusted, kSize);
  return copy.substr(0, copy.find('\0'));
}

Fault CopyFault(const wire::FaultRecord& untrusted, bool is_fatal) {
  const size_t depth =
      std::min<size_t>(*static_cast<const volatile uint32_t*>(&untrusted.depth), wire::kMaxFrames);
  const model::Nanos time = untrusted.time;
  return {{is_fatal, untrusted.signal, untrusted.code, untrusted.address,
           std::clamp<model::Nanos>(time, 0, model::Now())},
          untrusted.thread,
          CopyName(untrusted.thread_name),
          {untrusted.frames.begin(), untrusted.frames.begin() + depth},
          untrusted.is_truncated != 0};
}

}  // namespace

// A handler that never returned has either ended the process or jumped out and let it go on.
bool NotedSignal::HasEndedProcess(std::optional<int> status) const {
  const bool died_of_it = status && WIFSIGNALED(*status) && WTERMSIG(*status) == signal;
  const bool failed_soon = status != 0 && model::Now() - time < 5 * model::kSecond;
  return is_fatal || died_of_it || failed_soon;
}

FaultMemory::FaultMemory(const Descriptor& file, pid_t maker) : maker_(maker) {
  // A file that could shrink would let its owner kill the daemon with SIGBUS.
  const int seals = fcntl(file.get(), F_GET_SEALS);
  struct stat status {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file.get(), &status) != 0) {
    throw Error("its memory is not sealed");
  }
  if (std::cmp_less(status.st_size, sizeof *area_))
    throw Error("its memory has an impossible size");
  void* const base =
      mmap(nullptr, sizeof *area_, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (base == MAP_FAILED) throw SystemError("cannot map its memory", errno);
  area_ = static_cast<wire::FaultArea*>(base);
  if (area_->magic != wire::kMagic || area_->version != wire::kVersion) {
    munmap(base, sizeof *area_);
    throw Error("its agent is from another version of Tailfin; restart the process");
  }
  inode_ = status.st_ino;
}

FaultMemory::~FaultMemory() {
  if (area_ != nullptr) munmap(area_, sizeof *area_);
}

std::string FaultMemory::ProcessName() const {
  return area_ != nullptr ? CopyName(area_->process_name) : "";
}

void FaultMemory::KeepStill(bool is_on) const {
  if (area_ != nullptr) area_->keeps_still = is_on ? 1 : 0;
}

std::optional<Fault> FaultMemory::Take(pid_t inner_pid) const {
  using Record = wire::FaultRecord;
  std::optional<Fault> last;
  if (area_ == nullptr) return last;
  for (Record& record : area_->records) {
    const Record::State state = record.state.load(std::memory_order_acquire);
    if ((state != Record::kInHandler && state != Record::kFatal) || record.pid != inner_pid)
      continue;
    Fault fault = CopyFault(record, state == Record::kFatal);
    const auto rank = [](const Fault& one) {
      return std::pair(one.signal.is_fatal, one.signal.time);
    };
    if (!last || rank(fault) > rank(*last)) last = std::move(fault);
    record.state.store(Record::kFree, std::memory_order_release);
  }
  return last;
}

int FaultMemory::FindFatalSignal(pid_t inner_pid) const {
  if (area_ == nullptr) return 0;
  for (const wire::FaultRecord& record : area_->records) {
    const bool is_fatal = record.state.load(std::memory_order_acquire) == wire::FaultRecord::kFatal;
    if (is_fatal && record.pid == inner_pid) return std::clamp<int>(record.signal, 0, SIGRTMAX);
  }
  return 0;
}

std::optional<pid_t> FaultMemory::FindVictim(int signal, model::Nanos since) const {
  std::optional<pid_t> victim;
  if (area_ == nullptr) return victim;
  for (const wire::FaultRecord& record : area_->records) {
    if (record.state.load(std::memory_order_acquire) == wire::FaultRecord::kFatal &&
        record.signal == signal && record.time >= since) {
      victim = record.pid;
      since = record.time;
    }
  }
  return victim;
}

}  // namespace tailfin::daemon
