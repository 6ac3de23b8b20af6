// How many seccomp filters a thread has, by the text of its `status` file in /proc.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

namespace tailfin::sandbox {

// Before 5.9, Linux tells only whether there are any. No real count is as high as this.
inline constexpr int64_t kUncountedFilters = 1 << 16;
inline constexpr std::string_view kWhyUncounted =
    "Linux before 5.9 does not tell whether it has more seccomp filters than Tailfin has tried";

inline int64_t CountFilters(const std::string& status) {
  constexpr std::string_view kCount = "\nSeccomp_filters:";
  if (const size_t at = status.find(kCount); at != std::string::npos)
    return strtoll(&status[at + kCount.size()], nullptr, 10);
  return status.find("\nSeccomp:\t2") != std::string::npos ? kUncountedFilters : 0;
}

}  // namespace tailfin::sandbox
