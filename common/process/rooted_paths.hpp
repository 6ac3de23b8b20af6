// Paths and rights as another process's root gives them, also on kernels before 5.8.
#pragma once

#include <cstdint>
#include <string>

#include "common/base/file.hpp"

namespace tailfin {

// Opens with O_PATH. Neither ".." nor a link leads out of `root`. `flags` may have O_NOFOLLOW and
// O_DIRECTORY. Closed, with errno set, on failure.
Descriptor LocateInRoot(const Descriptor& root, const std::string& path, int flags);
// The same without openat2, one name at a time.
Descriptor WalkInRoot(const Descriptor& root, const std::string& path, int flags);

// Whether the calling thread's ids for files give it this access, such as W_OK.
bool MayAccess(const Descriptor& place, int access);

// 0 if it is not known.
uint64_t MountIdOf(const Descriptor& place);

}  // namespace tailfin
