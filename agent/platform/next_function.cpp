#include "agent/platform/next_function.hpp"

#include <cerrno>
#include <string_view>

// The linker's names for the bounds of the agent's code.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], _etext[];  // NOLINT

namespace tailfin::agent {
namespace {

// A program can find a hook for a function that its glibc is too old to have.
long FailAsMissing() {
  errno = ENOSYS;
  return -1;
}

// Before glibc 2.36, RTLD_NEXT gives the oldest version of a symbol. These two would then run a
// file that is no program as a script.
void* PreferDefaultVersion([[maybe_unused]] const char* name, void* found) {
#ifdef __x86_64__
  if (std::string_view(name).starts_with("posix_spawn") &&
      found == dlvsym(RTLD_NEXT, name, kFirstGlibc))
    return dlvsym(RTLD_NEXT, name, "GLIBC_2.15");
#endif
  return found;
}

}  // namespace

void* NextSymbol::Find() {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  void* found = nullptr;  // Such a build exports no hook, and its sanitizer must see every call.
#else
  void* found = dlsym(RTLD_NEXT, name_);
#endif
  if (found != nullptr) {
    found = PreferDefaultVersion(name_, found);
  } else {
    // libc comes before the agent where only another library is linked to that.
    found = dlsym(RTLD_DEFAULT, name_);
    dlerror();
    if (found == nullptr || (found >= __ehdr_start && found < _etext))
      found = reinterpret_cast<void*>(FailAsMissing);
  }
  Set(found);
  return found;
}

}  // namespace tailfin::agent
