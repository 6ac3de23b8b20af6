// How async-profiler is asked for what Tailfin does by default: CPU samples every 10 ms, written to
// a file as they come.
#pragma once

#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "common/base/error.hpp"
#include "tests/support/process.hpp"

namespace tailfin::bench {

struct AsyncProfiler {
  // One for its default, which takes perf events and the kernel's symbols where it may, and one for
  // the CPU timers that Tailfin uses too. None without TAILFIN_BENCH_ASYNC_PROFILER.
  static std::vector<AsyncProfiler> FindAll(const std::string& output_folder) {
    const char* const given = getenv("TAILFIN_BENCH_ASYNC_PROFILER");
    if (given == nullptr || *given == '\0') return {};
    const std::filesystem::path root = std::filesystem::absolute(given);
    for (const std::filesystem::path& folder : {root, root / "build"}) {
      if (!exists(folder / kLibrary) || !exists(folder / kTool)) continue;
      return {{folder, "cpu", output_folder}, {folder, "ctimer", output_folder}};
    }
    throw Error(fmt::format("{} lacks {} or {}; give the folder of a release of async-profiler",
                            given, kLibrary, kTool));
  }

  std::string name() const { return "async-profiler -e " + event; }

  std::string AgentOption() const {
    return fmt::format("-agentpath:{}=start,quiet,event={},interval=10ms,file={}",
                       (folder / kLibrary).string(), event, Output());
  }

  testing::Words AttachCommand(const std::string& pid) const {
    return {folder / kTool, "start", "-e", event, "-i", "10ms", "-f", Output(), pid};
  }

  std::string Output() const { return output_folder + event + ".jfr"; }

  static constexpr const char* kLibrary = "lib/libasyncProfiler.so";
  static constexpr const char* kTool = "bin/asprof";

  std::filesystem::path folder;
  std::string event;
  std::string output_folder;
};

}  // namespace tailfin::bench
