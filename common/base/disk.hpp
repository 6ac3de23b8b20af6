// The seam under File, where tests put a disk that fails.
#pragma once

#include <sys/types.h>
#include <unistd.h>

namespace tailfin {

class Disk {
 public:
  virtual ~Disk() = default;
  virtual ssize_t Read(int fd, void* bytes, size_t size, off_t offset) {
    return pread(fd, bytes, size, offset);
  }
  virtual ssize_t Write(int fd, const void* bytes, size_t size) { return write(fd, bytes, size); }
  virtual int Sync(int fd) { return fdatasync(fd); }
};

// For every File of the process; null brings the real one back.
void UseDisk(Disk* other);

}  // namespace tailfin
