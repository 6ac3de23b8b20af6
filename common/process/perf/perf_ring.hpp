// Perf events, and the ring in which the kernel leaves their records.
#pragma once

#include <linux/perf_event.h>

#include <cstring>
#include <functional>
#include <string_view>
#include <vector>

#include "common/base/file.hpp"

namespace tailfin::perf {

// Under a seccomp filter, which may answer a call by killing the caller, a child makes the attempt.
bool TrySafely(bool (*attempt)());

// Closed, with errno set, on failure.
Descriptor OpenEvent(perf_event_attr attributes, pid_t thread, int cpu);
// Whether threads can inherit an event that forks do not, as from Linux 5.13 on.
bool CanInheritInThreadsOnly();
std::vector<int> OnlineProcessors();

class Ring {
 public:
  // `size` is a power of two. It settles for less if so much may not be locked, or throws.
  Ring(const Descriptor& event, size_t size);
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring();

  size_t size() const { return size_; }
  // Stops before a record that `take` refuses. The body of a record lasts until `take` returns.
  // Gives the most bytes that the ring has held meanwhile, or more.
  size_t DrainWhile(
      const std::function<bool(const perf_event_header&, std::string_view body)>& take);

 private:
  perf_event_mmap_page* control_ = nullptr;
  size_t size_;
  std::string wrapped_;
};

// Takes a value off the front of a record; 0 at its end.
template <class T>
T Take(std::string_view& body) {
  T value{};
  body.remove_prefix(body.copy(reinterpret_cast<char*>(&value), sizeof value));
  return value;
}

}  // namespace tailfin::perf
