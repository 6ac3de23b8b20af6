// The file wire::kPassiveMark, which lies beside each socket for agents.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "common/base/file.hpp"
#include "format/wire/link.hpp"

namespace tailfin::daemon {

// Makes or removes it. Others may be able to write to the folder, so no link is followed. A
// failure costs only that agents use timers, and the caller tries again within a second.
inline void SetPassiveMark(const Descriptor& folder, bool is_wanted) {
  if (is_wanted) {
    const Descriptor made(
        openat(folder.get(), wire::kPassiveMark, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444));
  } else {
    unlinkat(folder.get(), wire::kPassiveMark, 0);
  }
}

}  // namespace tailfin::daemon
