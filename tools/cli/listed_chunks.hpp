// Opens the files that the daemon has listed for a stream, while it goes on evicting and merging.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "format/tfin/chunk_locator.hpp"
#include "tools/cli/daemon_client.hpp"

namespace tailfin::cli {

model::Process ProcessOf(const control::Stream& stream);

// Its positions are those of the stream's chunks. Both arguments outlive it.
tfin::ChunkLocator MakeLocator(DaemonClient& daemon, const control::Stream& stream);

// Keeps files from being lost to eviction until they are read, however few descriptors there are.
// A mapping keeps a deleted file alive just as a descriptor does.
class FilePins {
 public:
  // Gives the file back; it is empty for a file that could not be pinned, which its reader must
  // open when its turn comes.
  using Pin = std::function<tfin::ChunkLocator::Located()>;

  FilePins();
  Pin Hold(const tfin::ChunkLocator::Located& located, uint64_t size);

 private:
  uint64_t descriptors_left_ = 0;
  uint64_t mappings_left_ = 0;
};

// Not in TMPDIR, which may be on the very disk that is full.
File MakeFileInMemory(const std::string& name);

}  // namespace tailfin::cli
