#include "format/tfin/chunk_locator.hpp"

#include <algorithm>
#include <cstdlib>

namespace tailfin::tfin {

ChunkLocator::ChunkLocator(model::Process process, std::vector<Listed> files, Open open)
    : process_(std::move(process)), files_(std::move(files)), open_(std::move(open)) {
  for (size_t index = 0; index < files_.size(); ++index) {
    possible_hosts_.insert(possible_hosts_.end(), index);
  }
}

// A file is named after the start of its first chunk.
uint64_t ChunkLocator::IdOf(size_t index) const {
  const std::string& path = files_[index].path;
  return ChunkId(process_, atoll(path.c_str() + (path.rfind('/') + 1)));
}

std::optional<ChunkLocator::Located> ChunkLocator::Locate(size_t index) {
  if (auto file = TryToOpen(index)) return Located{std::move(file), 0};
  const uint64_t id = IdOf(index);
  if (auto located = FindInHost(id)) return located;
  // The host is the nearest earlier file, unless a chunk that was written late has come between.
  constexpr int kMostHosts = 4;
  for (int searched = 0; searched < kMostHosts;) {
    const auto later = possible_hosts_.lower_bound(index);
    if (later == possible_hosts_.begin()) break;
    index = *std::prev(later);
    std::shared_ptr<const File> file = TryToOpen(index);
    if (!file) continue;
    gained_ = ListChunks(*file, files_[index].size, file->Size());
    host_ = std::move(file);
    if (auto located = FindInHost(id)) return located;
    ++searched;
  }
  return std::nullopt;
}

std::shared_ptr<const File> ChunkLocator::TryToOpen(size_t index) {
  std::optional<File> file = open_(index);
  // The daemon may have exchanged the folder for a smaller one in the middle of that call.
  if (!file) file = open_(index);
  if (file) return std::make_shared<const File>(std::move(*file));
  possible_hosts_.erase(index);
  return nullptr;
}

std::optional<ChunkLocator::Located> ChunkLocator::FindInHost(uint64_t id) const {
  const auto span = std::ranges::find(gained_, id, &ChunkSpan::id);
  if (span == gained_.end()) return std::nullopt;
  return Located{host_, span->begin};
}

}  // namespace tailfin::tfin
