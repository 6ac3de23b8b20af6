#pragma once

#include <dlfcn.h>

#include <atomic>

namespace tailfin::agent {

// The function that a hook of the same name stands in front of.
template <class Signature>
class NextFunction {
 public:
  explicit constexpr NextFunction(const char* name) : name_(name) {}

  Signature* get() {
    Signature* function = function_.load(std::memory_order_relaxed);
    if (function == nullptr) {
      function = reinterpret_cast<Signature*>(dlsym(RTLD_NEXT, name_));
      function_.store(function, std::memory_order_relaxed);
    }
    return function;
  }

 private:
  const char* name_;
  // No lock guards it, since a fork could leave one held. Every thread stores the same value.
  std::atomic<Signature*> function_{nullptr};
};

}  // namespace tailfin::agent
