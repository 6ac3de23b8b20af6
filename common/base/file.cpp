#include "common/base/file.hpp"

#include <sys/stat.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "common/base/disk.hpp"
#include "common/base/error.hpp"

namespace tailfin {
namespace {

constinit Disk real_disk;
constinit std::atomic<Disk*> disk{&real_disk};

}  // namespace

void UseDisk(Disk* other) { disk = other != nullptr ? other : &real_disk; }

File File::Open(const std::string& path, int flags) {
  Descriptor descriptor(open(path.c_str(), flags | O_CLOEXEC, 0600));
  if (!descriptor) throw SystemError("cannot open " + path, errno);
  return {std::move(descriptor), path};
}

File File::Temporary() {
  const char* const chosen = getenv("TMPDIR");
  const std::string folder = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  std::string path = folder + "/tailfin-XXXXXX";
  Descriptor descriptor(mkostemp(path.data(), O_CLOEXEC | O_APPEND));
  if (!descriptor) throw SystemError("cannot make a temporary file in TMPDIR, " + folder, errno);
  unlink(path.c_str());
  return {std::move(descriptor), "a temporary file in TMPDIR, " + folder};
}

uint64_t File::Size() const {
  struct stat status {};
  if (fstat(fd(), &status) != 0) throw SystemError("cannot read " + path_, errno);
  return status.st_size;
}

std::string File::Read(uint64_t offset, size_t size) const {
  std::string bytes(size, '\0');
  size_t done = 0;
  while (done < size) {
    const ssize_t got = TEMP_FAILURE_RETRY(
        disk.load()->Read(fd(), &bytes[done], size - done, static_cast<off_t>(offset + done)));
    if (got < 0) throw SystemError("cannot read " + path_, errno);
    if (got == 0) break;
    done += got;
  }
  bytes.resize(done);
  return bytes;
}

void File::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written =
        TEMP_FAILURE_RETRY(disk.load()->Write(fd(), bytes.data(), bytes.size()));
    if (written < 0) throw SystemError("cannot write " + path_, errno);
    bytes.remove_prefix(written);
  }
}

void File::Truncate(uint64_t size) {
  if (ftruncate(fd(), static_cast<off_t>(size)) != 0) {
    throw SystemError("cannot truncate " + path_, errno);
  }
}

void File::Sync() {
  if (disk.load()->Sync(fd()) != 0) throw SystemError("cannot write " + path_, errno);
}

std::optional<std::string> ReadWholeFile(const std::string& path) {
  const Descriptor descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!descriptor) return std::nullopt;
  std::string bytes;
  std::array<char, 16384> buffer;
  while (const ssize_t got =
             TEMP_FAILURE_RETRY(read(descriptor.get(), buffer.data(), buffer.size()))) {
    if (got < 0) return std::nullopt;
    bytes.append(buffer.data(), got);
  }
  return bytes;
}

void ReplaceFile(const std::string& path, std::string_view bytes) {
  const std::string draft = path + ".new";
  try {
    File::Open(draft, O_WRONLY | O_CREAT | O_TRUNC).Write(bytes);
  } catch (const SystemError&) {
    unlink(draft.c_str());
    throw;
  }
  if (rename(draft.c_str(), path.c_str()) != 0) throw SystemError("cannot replace " + path, errno);
}

}  // namespace tailfin
