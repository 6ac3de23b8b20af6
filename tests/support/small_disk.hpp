// A real file system that is small enough to fill: a tmpfs that only this process and its later
// children can see.
#pragma once

#include <cstdint>
#include <string>

namespace tailfin::testing {

// Gives this process mounts of its own, through a user namespace unless it is root. It must have
// one thread. False where the machine allows neither.
bool EnterMountNamespace();

class SmallDisk {
 public:
  // After EnterMountNamespace. It makes the folder.
  SmallDisk(std::string folder, uint64_t size);
  SmallDisk(const SmallDisk&) = delete;
  SmallDisk& operator=(const SmallDisk&) = delete;
  ~SmallDisk();

  // Takes all that is free now, as another program would.
  void Fill() const;
  void Free() const;
  uint64_t FreeBytes() const;

 private:
  std::string folder_;
};

}  // namespace tailfin::testing
