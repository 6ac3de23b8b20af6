#include "daemon/features/jdk_events/jfr_repository.hpp"

#include <fmt/core.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <filesystem>

#include "common/process/procfs.hpp"
#include "format/jfr/live_reader.hpp"

namespace tailfin::daemon {
namespace {

namespace fs = std::filesystem;

// A process that has no recording by then has none coming.
constexpr model::Nanos kSearchTime = 60 * model::kSecond;

bool IsChunkName(const fs::path& path) {
  return fnmatch("????_??_??_??_??_??*.jfr", path.filename().c_str(), 0) == 0;
}

}  // namespace

std::optional<File> JfrRepository::NextChunk(model::Nanos since) {
  std::optional<File> chunk = FindInFolder(since);
  const model::Nanos now = model::Now();
  if (!chunk && now >= next_search_at_ && now - last_found_at_ < kSearchTime) {
    Locate();
    // A server may have a hundred thousand descriptors.
    const model::Nanos cost = model::Now() - now;
    next_search_at_ = cost > 50 * model::kMillisecond ? now + 10 * cost : 0;
    chunk = FindInFolder(since);
  }
  if (chunk) last_found_at_ = now;
  return chunk;
}

void JfrRepository::Locate() {
  const std::string process = fmt::format("/proc/{}", files_.pid());
  for (const int number : ListNumbers(process + "/fd")) {
    const std::string link = fmt::format("{}/fd/{}", process, number);
    std::error_code closed_meanwhile;
    const fs::path path = fs::read_symlink(link, closed_meanwhile);
    struct stat status {};
    // The link's mode tells how the file is open.
    if (!IsChunkName(path) || lstat(link.c_str(), &status) != 0 ||
        (status.st_mode & S_IWUSR) == 0) {
      continue;
    }
    files_.Refresh();
    folder_ = files_.Locate(path.parent_path(), O_DIRECTORY);
    return;
  }
}

std::optional<File> JfrRepository::FindInFolder(model::Nanos since) {
  const symbols::ActingAs target = files_.Act();
  if (!folder_ || !target) return std::nullopt;
  std::optional<File> earliest;
  model::Nanos earliest_start = INT64_MAX;
  std::error_code deleted;
  for (fs::directory_iterator entry(symbols::PathOf(folder_.get()), deleted), end; entry != end;
       entry.increment(deleted)) {
    if (!IsChunkName(entry->path())) continue;
    const Descriptor place(open(entry->path().c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    File file(files_.Reopen(place), entry->path().filename());
    // Another user may have left it there.
    struct stat status {};
    if (fstat(file.fd(), &status) != 0 || status.st_uid != files_.view().credentials.user) continue;
    const std::optional<jfr::ChunkHeader> header = jfr::ReadLiveHeader(file);
    if (!header || header->start_nanos <= last_start_ || header->start_nanos >= earliest_start ||
        (header->is_finished && header->duration_nanos < since - header->start_nanos)) {
      continue;
    }
    earliest_start = header->start_nanos;
    earliest = std::move(file);
  }
  if (earliest) last_start_ = earliest_start;
  return earliest;
}

}  // namespace tailfin::daemon
