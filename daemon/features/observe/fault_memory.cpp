#include "daemon/features/observe/fault_memory.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>

#include "common/base/error.hpp"

namespace tailfin::daemon {
namespace {

template <size_t kSize>
std::string CopyName(const char (&untrusted)[kSize]) {
  const std::string copy(untrusted, kSize);
  return copy.substr(0, copy.find('\0'));
}

using Record = wire::FaultRecord;

constexpr size_t kFieldsOfRecord = offsetof(Record, frames);
constexpr size_t kFieldsOfArea = offsetof(wire::FaultArea, records);

bool ReadAt(const Descriptor& file, size_t offset, void* into, size_t size) {
  return std::cmp_equal(pread(file.get(), into, size, static_cast<off_t>(offset)), size);
}

Fault CopyFault(const Descriptor& file, size_t offset, const Record& fields) {
  Fault fault{{fields.state == Record::kFatal, fields.signal, fields.code, fields.address,
               std::clamp<model::Nanos>(fields.time, 0, model::Now())},
              {fields.thread, CopyName(fields.thread_name),
               std::vector<uint64_t>(std::min<size_t>(fields.depth, wire::kMaxFrames)),
               fields.is_truncated != 0}};
  std::vector<uint64_t>& frames = fault.thread.frames;
  ReadAt(file, offset + kFieldsOfRecord, frames.data(), frames.size() * sizeof(uint64_t));
  wire::AbortMessage message{};
  ReadAt(file, offset + offsetof(Record, abort_message), &message, sizeof message);
  fault.signal.message = DescribeAbort(message);
  return fault;
}

std::vector<CrashedThread> CopyOtherThreads(const Descriptor& file, pid_t inner_pid) {
  constexpr size_t kStart = offsetof(wire::FaultArea, other_threads);
  struct {
    int32_t pid;
    uint32_t size;
  } head{};
  if (!ReadAt(file, kStart, &head, sizeof head) || head.pid != inner_pid) return {};
  std::string bytes(std::min<size_t>(head.size, sizeof wire::OtherThreads::bytes), '\0');
  ReadAt(file, kStart + sizeof head, bytes.data(), bytes.size());
  std::vector<CrashedThread> threads;
  wire::OtherThreads::Thread thread{};
  for (std::string_view rest = bytes; rest.size() >= sizeof thread;) {
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(&thread), sizeof thread));
    std::vector<uint64_t> frames(
        std::min({size_t{thread.depth}, wire::kMaxFrames, rest.size() / sizeof(uint64_t)}));
    rest.remove_prefix(
        rest.copy(reinterpret_cast<char*>(frames.data()), frames.size() * sizeof(uint64_t)));
    threads.push_back({thread.id, CopyName(thread.name), std::move(frames),
                       thread.is_truncated != 0, thread.state});
  }
  return threads;
}

}  // namespace

FaultMemory::FaultMemory(const Descriptor& file, pid_t maker)
    : file_(fcntl(file.get(), F_DUPFD_CLOEXEC, 0)), maker_(maker) {
  // A file that could shrink would let its owner kill the daemon with SIGBUS.
  const int seals = fcntl(file_.get(), F_GET_SEALS);
  struct stat status {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file_.get(), &status) != 0) {
    throw Error("its memory is not sealed");
  }
  wire::FaultArea copy;  // Only its first fields are read.
  if (std::cmp_less(status.st_size, sizeof copy) || !ReadAt(file_, 0, &copy, kFieldsOfArea)) {
    throw Error("its memory has an impossible size");
  }
  if (copy.magic != wire::kMagic || copy.version != wire::kVersion) {
    throw Error("its agent is from another version of Tailfin; restart the process");
  }
  began_ = copy.began;
  process_name_ = CopyName(copy.process_name);
  inode_ = status.st_ino;
}

// A call of write would wait for the file's lock, which the process can hold for ever.
void FaultMemory::Store(size_t offset, uint32_t word) const {
  if (uint32_t now = 0; !ReadAt(file_, offset, &now, sizeof now) || now == word) return;
  void* const base =
      mmap(nullptr, sizeof(wire::FaultArea), PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (base == MAP_FAILED) return;
  // The agent's loads of keeps_still, and its claims of a record, are the partners.
  std::atomic_ref(static_cast<uint32_t*>(base)[offset / sizeof word]).store(word);
  munmap(base, sizeof(wire::FaultArea));
}

void FaultMemory::KeepStill(bool is_on) const {
  Store(offsetof(wire::FaultArea, keeps_still), is_on ? 1 : 0);
}

// Only the records of a process that has ended are used, and nobody writes those any more.
template <class Visit>
void FaultMemory::ForEachRecord(const Visit& visit) const {
  Record fields;
  for (size_t offset = kFieldsOfArea; offset < offsetof(wire::FaultArea, other_threads);
       offset += sizeof fields) {
    if (!ReadAt(file_, offset, &fields, kFieldsOfRecord)) return;
    if (fields.state == Record::kInHandler || fields.state == Record::kFatal) visit(offset, fields);
  }
}

std::optional<Fault> FaultMemory::Take(pid_t inner_pid) const {
  const auto rank = [](const Fault& one) {
    return std::pair(one.signal.is_fatal, one.signal.time);
  };
  std::optional<Fault> last;
  ForEachRecord([&](size_t offset, const Record& fields) {
    if (fields.pid != inner_pid) return;
    Fault fault = CopyFault(file_, offset, fields);
    if (!last || rank(fault) > rank(*last)) last = std::move(fault);
    Store(offset + offsetof(Record, state), Record::kFree);
  });
  if (last) last->other_threads = CopyOtherThreads(file_, inner_pid);
  return last;
}

int FaultMemory::FindFatalSignal(pid_t inner_pid) const {
  int signal = 0;
  ForEachRecord([&](size_t /*offset*/, const Record& fields) {
    if (fields.state == Record::kFatal && fields.pid == inner_pid) signal = fields.signal;
  });
  return std::clamp(signal, 0, SIGRTMAX);
}

std::optional<pid_t> FaultMemory::FindVictim(int signal, model::Nanos since) const {
  std::optional<pid_t> victim;
  ForEachRecord([&](size_t /*offset*/, const Record& fields) {
    if (fields.state != Record::kFatal || fields.signal != signal || fields.time < since) return;
    victim = fields.pid;
    since = fields.time;
  });
  return victim;
}

}  // namespace tailfin::daemon
