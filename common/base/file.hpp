#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace tailfin {

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.Release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

// An open file that names itself in the SystemError of any call that fails.
class File {
 public:
  File(Descriptor descriptor, std::string path)
      : descriptor_(std::move(descriptor)), path_(std::move(path)) {}

  // Files that this creates are private to their owner.
  static File Open(const std::string& path, int flags = O_RDONLY);

  // A nameless file in TMPDIR, open for reading and appending.
  static File Temporary();

  const std::string& path() const { return path_; }
  int fd() const { return descriptor_.get(); }

  uint64_t Size() const;
  // Gives fewer than `size` bytes only at the end of the file.
  std::string Read(uint64_t offset, size_t size) const;
  void Write(std::string_view bytes);
  void Truncate(uint64_t size);
  void Sync();

 private:
  Descriptor descriptor_;
  std::string path_;
};

// The whole of a small file, also one in /proc; nothing, with errno set, if it cannot be read.
std::optional<std::string> ReadWholeFile(const std::string& path);

// Replaces `path` in one step.
void ReplaceFile(const std::string& path, std::string_view bytes);

}  // namespace tailfin
