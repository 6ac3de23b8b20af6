#include "agent/crash/fault_area.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "agent/crash/abort_message.hpp"
#include "agent/crash/other_threads.hpp"
#include "agent/native/native_stack.hpp"
#include "agent/platform/os_threads.hpp"
#include "agent/platform/own_memory.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::agent {
namespace {

using wire::FaultRecord;

constexpr size_t kAreaSize = sizeof(wire::FaultArea);

// Its store releases the mapping to fault handlers and starting threads.
constinit std::atomic<wire::FaultArea*> area{nullptr};
constinit void* closed_area = nullptr;

int MakeSealedFile(const std::string& name) {
  // A file that passes this limit raises SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < kAreaSize) return -1;
  const int fd = memfd_create(name.c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING);
  // Writing the first page fails where a store to it would raise SIGBUS.
  const uint64_t magic = wire::kMagic;
  if (fd < 0 || (ftruncate(fd, kAreaSize) == 0 && write(fd, &magic, sizeof magic) > 0 &&
                 fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)) {
    return fd;
  }
  close(fd);
  return -1;
}

// Where the kernel does not overcommit, a first touch that it cannot back raises SIGBUS. Kernels
// before 5.14 do not know the advice.
bool Populate(wire::FaultArea& shared) {
  return madvise(&shared, kAreaSize, MADV_POPULATE_WRITE) == 0 || errno == EINVAL;
}

FaultRecord* FindOwnRecord(wire::FaultArea& shared) {
  const pid_t pid = getpid();
  const auto own = std::ranges::find_if(shared.records, [&](const FaultRecord& record) {
    return record.state >= FaultRecord::kInHandler && record.pid == pid;
  });
  return own != shared.records.end() ? own : nullptr;
}

// With no record free, the oldest is likely that of a process which no daemon has seen end.
FaultRecord& ClaimRecord(wire::FaultArea& shared) {
  for (FaultRecord& record : shared.records) {
    FaultRecord::State free = FaultRecord::kFree;
    if (record.state.compare_exchange_strong(free, FaultRecord::kClaimed)) return record;
  }
  return *std::ranges::min_element(shared.records, {}, &FaultRecord::time);
}

class AreaOfThreads final : public OtherThreadSink {
 public:
  explicit AreaOfThreads(wire::OtherThreads& threads) : threads_(threads) {
    threads.size = 0;
    threads.pid = getpid();
  }

  bool Add(const wire::OtherThreads::Thread& thread, std::span<const uint64_t> addresses) override {
    if (threads_.pid != getpid() ||
        size_ + sizeof thread + addresses.size_bytes() > threads_.bytes.size())
      return false;
    memcpy(&threads_.bytes[size_], &thread, sizeof thread);
    size_ += sizeof thread;
    std::ranges::copy(std::as_bytes(addresses),
                      reinterpret_cast<std::byte*>(threads_.bytes.data() + size_));
    threads_.size = size_ += addresses.size_bytes();
    return true;
  }

 private:
  wire::OtherThreads& threads_;
  size_t size_ = 0;
};

}  // namespace

int OpenFaultArea(const std::string& home) {
  CloseFaultArea();
  const int fd = MakeSealedFile(wire::FaultAreaName(home));
  if (fd < 0) return -1;
  void* const base = closed_area == nullptr ? MapShared(fd, kAreaSize)
                                            : mmap(closed_area, kAreaSize, PROT_READ | PROT_WRITE,
                                                   MAP_SHARED | MAP_FIXED, fd, 0);
  if (base == nullptr || base == MAP_FAILED) {
    close(fd);
    return -1;
  }
  madvise(base, kAreaSize, MADV_DONTDUMP);
  auto* const opened = static_cast<wire::FaultArea*>(base);
  opened->version = wire::kVersion;
  opened->began = wire::SteadyNow();
  if (gettid() == getpid()) prctl(PR_GET_NAME, opened->process_name);
  area = opened;
  return fd;
}

void CloseFaultArea() {
  wire::FaultArea* const open = area.exchange(nullptr);
  if (open == nullptr) return;
  closed_area = mmap(open, kAreaSize, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
  if (closed_area == MAP_FAILED) closed_area = nullptr;
}

bool MustAvoidSystemCalls() {
  const wire::FaultArea* const shared = area;
  return shared != nullptr && shared->keeps_still != 0;
}

bool HasFaultArea() { return area != nullptr; }

void NoteInFaultArea(const siginfo_t& info, const ucontext_t& context, bool is_fatal) {
  wire::FaultArea* const shared = area;
  if (shared == nullptr || !Populate(*shared)) return;
  FaultRecord* record = FindOwnRecord(*shared);
  if (record != nullptr && record->state == FaultRecord::kFatal) return;
  const bool was_sent = info.si_code <= 0;
  // A handler that raises its signal again may hit any thread.
  if (record == nullptr || !was_sent || record->signal != info.si_signo) {
    if (record == nullptr) record = &ClaimRecord(*shared);
    record->state = FaultRecord::kClaimed;
    record->pid = getpid();
    record->thread = gettid();
    record->signal = info.si_signo;
    record->code = info.si_code;
    record->address = was_sent ? 0 : reinterpret_cast<uint64_t>(info.si_addr);
    record->time = wire::ReadNanos(CLOCK_REALTIME);
    prctl(PR_GET_NAME, record->thread_name);
    std::span<uint64_t> frames = record->frames;
    record->is_truncated = !WalkAddresses(walk::Registers::Of(context), frames);
    record->depth = frames.size();
    record->abort_message = {};
    if (info.si_signo == SIGABRT) ReadAbortMessage(frames, record->abort_message);
  }
  record->state = is_fatal ? FaultRecord::kFatal : FaultRecord::kInHandler;
  if (!is_fatal || HasOnlyEverHadOneThread()) return;
  AreaOfThreads threads(shared->other_threads);
  ListOtherThreadsAtCrash(threads);
}

void TakeBackFromFaultArea() {
  wire::FaultArea* const shared = area;
  FaultRecord* const record =
      shared != nullptr && Populate(*shared) ? FindOwnRecord(*shared) : nullptr;
  FaultRecord::State noted = FaultRecord::kInHandler;
  if (record != nullptr) record->state.compare_exchange_strong(noted, FaultRecord::kFree);
}

}  // namespace tailfin::agent
