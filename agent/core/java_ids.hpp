#pragma once

#include <cstdint>

namespace tailfin::agent {

// The trace id of a virtual thread holds its Java id in the bits below this. A JVM that starts a
// million threads a second takes two years to get there.
inline constexpr uint64_t kJavaIdLimit = uint64_t{1} << 46;

}  // namespace tailfin::agent
