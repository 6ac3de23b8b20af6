#include "tools/cli/preload.hpp"

#include <fmt/core.h>

#include "common/process/procfs.hpp"
#include "tools/attach/seccomp.hpp"
#include "tools/cli/daemon_client.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

// agent/preload/CMakeLists.txt says why the way to the library leads through here.
constexpr const char* kPreloadFolder = "lib/tailfin/ahead-of-libasan.so";

}  // namespace

std::string Variable(const char* name) {
  const char* const value = getenv(name);
  return value != nullptr ? value : "";
}

// The loader splits LD_PRELOAD at spaces and colons, and has no way to quote them.
void PreloadAgent(const std::string& settings) {
  const std::string library = InstalledPath(kPreloadFolder) + "/${PLATFORM}/libtailfin.so";
  for (const std::string& needed :
       {InstalledPath("lib/libtailfin.so"), InstalledPath(kPreloadFolder)}) {
    if (access(needed.c_str(), R_OK) != 0) throw SystemError("cannot read " + needed, errno);
  }
  setenv("TAILFIN_SETTINGS", (settings + attach::CheckOwnSandbox()).c_str(), 1);
  if (ProcessStatus::Read(getpid()).CountFilters() == sandbox::kUncountedFilters)
    Tell(fmt::format("no process gets the agent, since {}", sandbox::kWhyUncounted));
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
}

}  // namespace tailfin::cli
