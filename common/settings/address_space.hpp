// The sizes of addresses and pages.
#pragma once

#include <cstddef>

namespace tailfin {

// Whatever is mapped or protected by itself is a multiple of kLargestPage, so that one build runs
// under every size of page that the processor's kernels use.
#ifdef __x86_64__
inline constexpr int kAddressBits = 47;
inline constexpr size_t kLargestPage = 4 << 10;
#else
inline constexpr int kAddressBits = 48;
inline constexpr size_t kLargestPage = 64 << 10;
#endif
inline constexpr size_t kSmallestPage = 4 << 10;

}  // namespace tailfin
