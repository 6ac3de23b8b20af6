// Opens the files that the daemon has listed for one stream, also those that it has merged since.
// A merged file's bytes lie, unchanged, behind those of a file that comes earlier in the list.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "format/tfin/chunk_spans.hpp"

namespace tailfin::tfin {

class ChunkLocator {
 public:
  struct Listed {
    std::string path;
    uint64_t size = 0;
  };
  // The listed number of bytes, from `begin` on, are those of the listed file.
  struct Located {
    std::shared_ptr<const File> file;
    uint64_t begin = 0;
  };
  // Opens the file at this position of the list, or gives nothing if it has gone.
  using Open = std::function<std::optional<File>(size_t index)>;

  // `files` are in the daemon's order.
  ChunkLocator(model::Process process, std::vector<Listed> files, Open open);

  // Nothing if the file has been evicted.
  std::optional<Located> Locate(size_t index);
  // The id of the first chunk in a listed file.
  uint64_t IdOf(size_t index) const;

 private:
  std::shared_ptr<const File> TryToOpen(size_t index);
  std::optional<Located> FindInHost(uint64_t id) const;

  const model::Process process_;
  const std::vector<Listed> files_;
  const Open open_;
  std::set<size_t> possible_hosts_;  // The files that have not been found missing.
  // The file that was searched last, and the chunks that it has gained since it was listed.
  std::shared_ptr<const File> host_;
  std::vector<ChunkSpan> gained_;
};

}  // namespace tailfin::tfin
