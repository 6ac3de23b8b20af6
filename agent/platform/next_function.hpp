#pragma once

#include <dlfcn.h>

#include <atomic>

namespace tailfin::agent {

// The version that the oldest of glibc's symbols have, and keep.
#ifdef __x86_64__
inline constexpr const char* kFirstGlibc = "GLIBC_2.2.5";
#else
inline constexpr const char* kFirstGlibc = "GLIBC_2.17";
#endif

// The function that a hook of the same name stands in front of: libc's, or another library's hook.
class NextSymbol {
 public:
  explicit constexpr NextSymbol(const char* name) : name_(name) {}

  const char* name() const { return name_; }
  bool is_known() const { return address_.load(std::memory_order_relaxed) != nullptr; }
  void* address() {
    void* const known = address_.load(std::memory_order_relaxed);
    return known != nullptr ? known : Find();
  }
  void Set(void* address) { address_.store(address, std::memory_order_relaxed); }

 private:
  void* Find();

  const char* name_;
  // No lock guards it, since a fork could leave one held. Any of its values can be called.
  std::atomic<void*> address_{nullptr};
};

template <class Signature>
class NextFunction : public NextSymbol {
 public:
  using NextSymbol::NextSymbol;

  [[gnu::always_inline]] auto operator()(auto... arguments) {
    return reinterpret_cast<Signature*>(address())(arguments...);
  }
};

}  // namespace tailfin::agent
