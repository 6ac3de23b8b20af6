// The daemon's side of format/wire/layout.hpp. Nothing in the mapping is trusted: every value is
// read once and checked before it is used as a size or an index.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/base/file.hpp"
#include "format/wire/mapping.hpp"

namespace tailfin::daemon {

// A checked copy of a BlockHeader.
struct BlockView {
  wire::BlockHeader* header;
  uint32_t unit;
  uint32_t size;
  uint32_t from;  // The offsets of the records that are not yet on disk.
  uint32_t to;
  bool is_closed;
  uint32_t slot;
  uint32_t sequence;
  uint64_t thread;
  wire::Epoch epoch;

  const char* untrusted_records() const { return reinterpret_cast<const char*>(header) + from; }
};

class SharedMemory {
 public:
  // Throws unless the file is sealed against shrinking and has a layout of this version.
  explicit SharedMemory(const Descriptor& file);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  const wire::Mapping& layout() const { return layout_; }
  wire::Header& header() const { return layout_.header(); }
  wire::ClockKind clock() const { return clock_; }
  uint64_t inode() const { return inode_; }
  std::string ProcessName() const;

  std::vector<BlockView> ListBlocks() const;
  void Free(const BlockView& block) const;
  // Tells writers that found the pool full to look again.
  void AnnounceRelease() const;

 private:
  wire::Mapping layout_;
  wire::ClockKind clock_;
  uint64_t inode_;
};

// The memory of a live process's agent, through /proc; closed if there is none in reach.
Descriptor ReopenSharedMemory(pid_t pid);

}  // namespace tailfin::daemon
