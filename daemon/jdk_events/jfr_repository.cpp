#include "daemon/jdk_events/jfr_repository.hpp"

#include <fmt/core.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <filesystem>

#include "format/base/procfs.hpp"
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
  const std::string process = fmt::format("/proc/{}", pid_);
  for (const int number : ListNumbers(process + "/fd")) {
    const std::string link = fmt::format("{}/fd/{}", process, number);
    std::error_code closed_meanwhile;
    const fs::path path = fs::read_symlink(link, closed_meanwhile);
    struct stat status {};
    // The link's mode tells how the file is open, and its owner is the process's.
    if (!IsChunkName(path) || lstat(link.c_str(), &status) != 0 ||
        (status.st_mode & S_IWUSR) == 0) {
      continue;
    }
    owner_ = status.st_uid;
    folder_ = Descriptor(open((process + "/root" + path.parent_path().string()).c_str(),
                              O_PATH | O_DIRECTORY | O_CLOEXEC));
    return;
  }
}

std::optional<File> JfrRepository::FindInFolder(model::Nanos since) {
  if (!folder_) return std::nullopt;
  std::optional<File> earliest;
  model::Nanos earliest_start = INT64_MAX;
  std::error_code deleted;
  for (fs::directory_iterator entry(fmt::format("/proc/self/fd/{}", folder_.get()), deleted), end;
       entry != end; entry.increment(deleted)) {
    if (!IsChunkName(entry->path())) continue;
    File file(
        Descriptor(open(entry->path().c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)),
        entry->path().filename());
    // A process must not get at another user's recording through the daemon.
    struct stat status {};
    if (fstat(file.fd(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != owner_) {
      continue;
    }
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
