#include "daemon/ingest/shared_memory.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <bit>
#include <climits>
#include <cstring>
#include <filesystem>

#include "common/base/error.hpp"
#include "common/process/procfs.hpp"

namespace tailfin::daemon {
namespace {

template <class T>
T ReadOnce(const T& untrusted) {
  return *static_cast<const volatile T*>(&untrusted);
}

wire::Geometry ReadGeometry(const Descriptor& file, size_t file_size) {
  wire::Header copy{};
  if (pread(file.get(), &copy, sizeof copy, 0) != sizeof copy) {
    throw Error("its memory has an impossible size");
  }
  if (copy.magic != wire::kMagic || copy.version != wire::kVersion) {
    throw Error("its agent is from another version of Tailfin; use the daemon of that version");
  }
  const size_t pool_size = copy.geometry.pool_size;
  if (pool_size < wire::kMinPoolSize || pool_size > wire::kMaxPoolSize ||
      pool_size % wire::kSpanSize != 0 ||
      copy.geometry != wire::Geometry::For(pool_size, file_size)) {
    throw Error("its memory has an impossible size");
  }
  return copy.geometry;
}

}  // namespace

SharedMemory::SharedMemory(const Descriptor& file) {
  // A file that could shrink would let its owner kill the daemon with SIGBUS.
  const int seals = fcntl(file.get(), F_GET_SEALS);
  struct stat status {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(file.get(), &status) != 0) {
    throw Error("its memory is not sealed");
  }
  const wire::Geometry geometry = ReadGeometry(file, status.st_size);
  void* const range = mmap(nullptr, wire::Mapping::RangeSize(geometry), PROT_READ | PROT_WRITE,
                           MAP_SHARED, file.get(), 0);
  if (range == MAP_FAILED) throw SystemError("cannot map its memory", errno);
  // The producer may only claim to have reserved its pages.
  if (!layout_.Adopt(range, file.get(), geometry, {.reserves = !wire::DoesKernelOvercommit()})) {
    layout_.Release(munmap);
    throw SystemError("cannot reserve its memory", ENOMEM);
  }
  clock_ = ReadOnce(header().clock);
  inode_ = status.st_ino;
}

SharedMemory::~SharedMemory() { layout_.Release(munmap); }

std::string SharedMemory::ProcessName() const {
  const std::string copy(header().process_name, sizeof header().process_name);
  return copy.substr(0, copy.find('\0'));
}

std::vector<BlockView> SharedMemory::ListBlocks() const {
  std::vector<BlockView> blocks;
  size_t first_unlisted_unit = 0;  // Overlapping blocks would multiply the work.
  for (size_t span = 0; span < layout_.span_count(); ++span) {
    uint64_t published = layout_.span(span).load(std::memory_order_acquire) >> wire::kUnitsPerSpan;
    for (; published != 0; published &= published - 1) {
      const size_t unit = span * wire::kUnitsPerSpan + std::countr_zero(published);
      wire::BlockHeader* const header = layout_.block(unit);
      const uint32_t committed = header->committed.load(std::memory_order_acquire);
      const BlockView block{header,
                            static_cast<uint32_t>(unit),
                            ReadOnce(header->size),
                            static_cast<uint32_t>(header->drained.settled.load()),
                            committed & ~wire::BlockHeader::kClosed,
                            (committed & wire::BlockHeader::kClosed) != 0,
                            ReadOnce(header->slot),
                            ReadOnce(header->sequence),
                            ReadOnce(header->thread),
                            ReadOnce(header->epoch)};
      const size_t offset = unit * wire::kUnitSize;
      const size_t alignment = std::clamp<size_t>(block.size, wire::kUnitSize, wire::kSpanSize);
      if (unit >= first_unlisted_unit && std::has_single_bit(alignment) &&
          block.size % alignment == 0 && offset % alignment == 0 &&
          block.size <= std::min(wire::kMaxBlockSize, layout_.pool_size() - offset) &&
          sizeof *header <= block.from && block.from <= block.to && block.to <= block.size) {
        blocks.push_back(block);
        first_unlisted_unit = unit + block.size / wire::kUnitSize;
      }
    }
  }
  return blocks;
}

// The head goes first: if the daemon dies halfway, spans leak, but none is freed twice.
void SharedMemory::Free(const BlockView& block) const {
  const size_t span = block.unit / wire::kUnitsPerSpan;
  const size_t first = block.unit % wire::kUnitsPerSpan;
  const size_t units = std::min<size_t>(block.size / wire::kUnitSize, wire::kUnitsPerSpan);
  layout_.span(span).fetch_and(~(wire::ClaimedBits(first, units) | wire::PublishedBit(first)),
                               std::memory_order_release);
  for (size_t more = 1; more < block.size / wire::kSpanSize; ++more) {
    layout_.span(span + more).store(0, std::memory_order_release);
  }
}

void SharedMemory::AnnounceRelease() const {
  header().releases.fetch_add(1, std::memory_order_release);
  syscall(SYS_futex, &header().releases, FUTEX_WAKE, INT_MAX);
}

Descriptor ReopenSharedMemory(pid_t pid) {
  const std::string wanted = fmt::format("/memfd:{} (deleted)", wire::kMemoryName);
  for (const pid_t thread : ListNumbers(fmt::format("/proc/{}/task", pid))) {
    const auto stat = ProcessStat::Read(pid, thread);
    if (!stat || stat->name() != wire::kLinkThreadName) continue;
    const std::string folder = fmt::format("/proc/{}/task/{}/fd", pid, thread);
    for (const int fd : ListNumbers(folder)) {
      const std::string path = fmt::format("{}/{}", folder, fd);
      std::error_code closed;
      if (std::filesystem::read_symlink(path, closed) == wanted) {
        return Descriptor(open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
      }
    }
  }
  return {};
}

}  // namespace tailfin::daemon
