#include "common/base/output_file.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "common/base/error.hpp"

namespace tailfin {
namespace {

constexpr size_t kBufferSize = 256 << 10;

std::string FollowLinks(const std::string& path) {
  std::error_code ignored;
  const auto resolved = std::filesystem::canonical(path, ignored);
  return resolved.empty() ? std::filesystem::absolute(path) : resolved;
}

}  // namespace

void StandardOutput::Write(std::string_view bytes) {
  if (fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size()) {
    throw SystemError("cannot write standard output", errno);
  }
}

void FlushStandardOutput() {
  if (fflush(stdout) != 0) throw SystemError("cannot write standard output", errno);
  if (ferror(stdout) != 0) throw Error("cannot write standard output; some of it is missing");
}

bool NamesStandardOutput(std::string_view path) {
  return path == "-" || path == "/dev/stdout" || path == "/dev/fd/1";
}

OutputFile::OutputFile(const std::string& path)
    : target_(FollowLinks(path)), draft_(OpenDraft(path)) {}

OutputFile::~OutputFile() {
  if (draft_has_name_) unlink(draft_path_.c_str());
}

File OutputFile::OpenDraft(const std::string& path) {
  if (NamesStandardOutput(path)) {
    is_stream_ = true;
    Descriptor copy(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
    if (!copy || (fcntl(copy.get(), F_GETFL) & O_ACCMODE) == O_RDONLY) {
      throw SystemError("cannot write standard output", copy ? EBADF : errno);
    }
    return {std::move(copy), "standard output"};
  }
  struct stat existing {};
  const bool exists = stat(target_.c_str(), &existing) == 0;
  if (!exists && errno != ENOENT) throw SystemError("cannot write " + path, errno);
  if (exists && (S_ISFIFO(existing.st_mode) || S_ISCHR(existing.st_mode))) {
    is_stream_ = true;
    return File::Open(path, O_WRONLY | O_NOCTTY);
  }
  if (exists && !S_ISREG(existing.st_mode)) {
    throw Error(
        fmt::format("cannot write {}: it is not a regular file or a pipe; name another", path));
  }
  if (exists && access(target_.c_str(), W_OK) != 0)
    throw SystemError("cannot write " + path, errno);

  const mode_t mode = exists ? existing.st_mode & 0777 : 0666;
  const std::string folder = std::filesystem::path(target_).parent_path();
  draft_path_ = fmt::format("{}/.tailfin-{}-{}", folder, getpid(), static_cast<const void*>(this));
  // A nameless file disappears even after SIGKILL, but network file systems have none.
  Descriptor draft(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
  if (!draft && errno == EOPNOTSUPP) {
    draft = Descriptor(open(draft_path_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
    draft_has_name_ = static_cast<bool>(draft);
  }
  if (!draft) throw SystemError("cannot write " + path, errno);
  return {std::move(draft), path};
}

void OutputFile::Write(std::string_view bytes) {
  size_ += bytes.size();
  if (buffer_.size() + bytes.size() > kBufferSize) {
    draft_.Write(buffer_);
    buffer_.clear();
  }
  if (bytes.size() > kBufferSize) {
    draft_.Write(bytes);
  } else {
    buffer_ += bytes;
  }
}

void OutputFile::Commit() {
  draft_.Write(buffer_);
  buffer_.clear();
  if (is_stream_) {
    draft_ = File(Descriptor(), draft_.path());  // The reader of a pipe now sees its end.
    return;
  }
  if (!draft_has_name_) {
    const std::string self = fmt::format("/proc/self/fd/{}", draft_.fd());
    if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, draft_path_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      throw SystemError("cannot write " + draft_.path(), errno);
    }
    draft_has_name_ = true;
  }
  if (rename(draft_path_.c_str(), target_.c_str()) != 0) {
    throw SystemError("cannot write " + draft_.path(), errno);
  }
  draft_has_name_ = false;
}

}  // namespace tailfin
