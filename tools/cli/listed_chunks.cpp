#include "tools/cli/listed_chunks.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <vector>

#include "common/base/error.hpp"
#include "common/process/procfs.hpp"
#include "common/settings/settings.hpp"

namespace tailfin::cli {
namespace {

// The kernel reads the mapping, so a page that the disk cannot read is an error here and no SIGBUS.
// It stays zero in the copy, where the reader finds it as damage.
File CopyOfMapping(const char* bytes, size_t size, const std::string& path) {
  File copy = MakeFileInMemory(path);
  copy.Truncate(size);
  const size_t page = getpagesize();
  for (size_t done = 0; done < size;) {
    const ssize_t written =
        TEMP_FAILURE_RETRY(pwrite(copy.fd(), bytes + done, size - done, static_cast<off_t>(done)));
    if (written < 0 && errno != EFAULT) throw SystemError("cannot read " + path, errno);
    done = written > 0 ? done + written : (done / page + 1) * page;
  }
  return copy;
}

// The processes of a dump mostly have the same settings, so the last answer is kept.
const std::string& WithoutDefaults(const std::string& options) {
  static std::string last_options, changed;
  if (options == last_options) return changed;
  last_options = options;
  settings::Settings parsed;
  settings::ApplyOptions(options, parsed);
  changed.clear();
  for (const settings::Setting& setting : settings::kSettings) {
    if (setting.help.empty() || setting.get(parsed) == setting.get({})) continue;
    changed += settings::FormatOption(setting.name, setting.get(parsed));
  }
  return changed = std::string(Trim(changed));
}

}  // namespace

model::Process ProcessOf(const control::Stream& stream) {
  return {stream.pid(),     stream.name(),      stream.host(),
          stream.id(),      stream.container(), WithoutDefaults(stream.settings()),
          stream.program(), stream.parent(),    settings::LoadLabels(stream.labels())};
}

tfin::ChunkLocator MakeLocator(DaemonClient& daemon, const control::Stream& stream) {
  std::vector<tfin::ChunkLocator::Listed> files;
  files.reserve(stream.chunks_size());
  for (const control::Chunk& chunk : stream.chunks()) files.push_back({chunk.path(), chunk.size()});
  return {ProcessOf(stream), std::move(files), [&daemon, &stream](size_t index) {
            return daemon.OpenChunk(stream.chunks(static_cast<int>(index)));
          }};
}

// Half of each is left for whatever else the command needs.
FilePins::FilePins() {
  RaiseDescriptorLimit();
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const uint64_t open = ListNumbers("/proc/self/fd").size();
  descriptors_left_ = (limit.rlim_cur - std::min<uint64_t>(limit.rlim_cur, open + 16)) / 2;
  // Under a limit on addresses, mappings would take what the heap needs.
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY) return;
  mappings_left_ = std::stoull(ReadWholeFile("/proc/sys/vm/max_map_count").value_or("65530")) / 2;
}

FilePins::Pin FilePins::Hold(const tfin::ChunkLocator::Located& located, uint64_t size) {
  if (descriptors_left_ > 0) {
    --descriptors_left_;
    return [located] { return located; };
  }
  if (mappings_left_ == 0) return nullptr;
  const size_t length = located.begin + size;
  void* const address = mmap(nullptr, length, PROT_READ, MAP_SHARED, located.file->fd(), 0);
  if (address == MAP_FAILED) return nullptr;
  --mappings_left_;
  const std::shared_ptr<char> mapping(static_cast<char*>(address),
                                      [length](char* bytes) { munmap(bytes, length); });
  return [mapping, length, begin = located.begin, path = located.file->path()] {
    return tfin::ChunkLocator::Located{
        std::make_shared<const File>(CopyOfMapping(mapping.get(), length, path)), begin};
  };
}

File MakeFileInMemory(const std::string& name) {
  Descriptor file(memfd_create("chunks", MFD_CLOEXEC));
  if (!file) throw SystemError("cannot read " + name, errno);
  return {std::move(file), name};
}

}  // namespace tailfin::cli
