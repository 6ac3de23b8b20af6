#include "tools/cli/preload.hpp"

#include <fmt/core.h>

#include "tools/cli/daemon_client.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {

std::string Variable(const char* name) {
  const char* const value = getenv(name);
  return value != nullptr ? value : "";
}

// The loader splits LD_PRELOAD at spaces and colons, and has no way to quote them.
void PreloadAgent(const std::string& settings) {
  const std::string library = InstalledPath("lib/libtailfin.so");
  setenv("TAILFIN_SETTINGS", settings.c_str(), 1);
  if (access(library.c_str(), R_OK) != 0) throw SystemError("cannot read " + library, errno);
  const size_t slash = library.rfind('/');
  std::string entry = library;
  if (library.find(':') != std::string::npos) {
    throw Error(
        fmt::format("LD_PRELOAD cannot name {}; install Tailfin in a path with no colon", library));
  }
  if (library.find(' ') != std::string::npos) {
    entry = library.substr(slash + 1);
    const std::string earlier = Variable("LD_LIBRARY_PATH");
    setenv("LD_LIBRARY_PATH",
           (earlier + (earlier.empty() ? "" : ":") + library.substr(0, slash)).c_str(), 1);
  }
  const std::string earlier = Variable("LD_PRELOAD");
  setenv("LD_PRELOAD", (earlier + (earlier.empty() ? "" : ":") + entry).c_str(), 1);
  // A program built with AddressSanitizer would refuse to start behind another library.
  setenv("ASAN_OPTIONS", ("verify_asan_link_order=0:" + Variable("ASAN_OPTIONS")).c_str(), 1);
}

}  // namespace tailfin::cli
