#include "tools/attach/hotspot_process.hpp"

#include <fmt/core.h>

#include <csignal>
#include <filesystem>
#include <sstream>

#include "format/base/error.hpp"
#include "format/base/file.hpp"
#include "format/base/procfs.hpp"

namespace tailfin::attach {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr size_t kAbsent = std::string_view::npos;

// The text between `key` and the next `end`; empty if there is no such key.
std::string_view After(std::string_view text, std::string_view key, char end) {
  const size_t start = text.find(key);
  if (start == kAbsent) return {};
  text.remove_prefix(start + key.size());
  return text.substr(0, text.find(end));
}

// The effective id, from the "real effective saved filesystem" of /proc/PID/status.
unsigned EffectiveId(std::string_view ids) {
  unsigned real = 0;
  unsigned effective = 0;
  std::istringstream(std::string(ids)) >> real >> effective;
  return effective;
}

// The target chose the name, which may be that of a pipe or a device.
std::string ReadIfRegular(const std::string& path) {
  constexpr uintmax_t kLargest = 16 << 20;
  std::error_code error;
  if (fs::file_size(path, error) > kLargest) return {};
  return ReadWholeFile(path).value_or("");
}

}  // namespace

std::string JvmProcess::ProcPath(std::string_view name) const {
  return fmt::format("/proc/{}/{}", pid_, name);
}

std::string JvmProcess::Read(std::string_view name) const {
  return ReadWholeFile(ProcPath(name)).value_or("");
}

JvmKind JvmProcess::Kind() const {
  const std::string maps = Read("maps");
  // OpenJ9 has a libjvm.so as well.
  if (maps.find("/libj9vm") != kAbsent) return JvmKind::kOpenJ9;
  if (maps.find("/libjvm.so") != kAbsent) return JvmKind::kHotSpot;
  if (maps.find("/libjli.so") != kAbsent) return JvmKind::kLauncher;
  std::error_code error;
  const bool is_java = fs::read_symlink(ProcPath("exe"), error).filename() == "java";
  return is_java ? JvmKind::kLauncher : JvmKind::kNone;
}

JvmStatus JvmProcess::Status() const {
  const std::string status = Read("status");
  const auto field = [&](std::string_view name) {
    return After(status, fmt::format("\n{}:\t", name), '\n');
  };
  const std::string_view state = field("State");
  if (state.empty() || (state[0] == 'Z' && field("Threads") == "1")) {
    throw Error(fmt::format("process {} has ended; check the pid", pid_));
  }
  const std::string_view pids = field("NSpid");
  const uint64_t caught = std::stoull(std::string(field("SigCgt")), nullptr, 16);
  return {.stopped = state[0] == 'T' || state[0] == 't',
          .catches_quit = (caught >> (SIGQUIT - 1) & 1) != 0,
          .user = EffectiveId(field("Uid")),
          .group = EffectiveId(field("Gid")),
          .inner_pid = std::string(pids.substr(pids.rfind('\t') + 1))};
}

// Later JDKs catch SIGQUIT long before they can act on it, and then delete any socket that they
// find. They start the service thread after both.
bool JvmProcess::HasStarted() const {
  for (const pid_t thread : ListNumbers(ProcPath("task"))) {
    if (Read(fmt::format("task/{}/comm", thread)) == "Service Thread\n") return true;
  }
  // JDK 8, known by its folders, may not name its threads, but catches the signal late.
  return Read("maps").find("/lib/amd64/") != kAbsent && Status().catches_quit;
}

bool JvmProcess::AttachIsDisabled() const {
  const std::string maps = Read("maps");
  constexpr std::string_view kCounterFolder = "/tmp/hsperfdata_";
  const std::string counters = ReadIfRegular(
      ProcPath(fmt::format("root{}{}", kCounterFolder, After(maps, kCounterFolder, '\n'))));
  // A counter's text follows its name, after padding. This one's first digit is for attaching.
  constexpr std::string_view kCapabilities = "sun.rt.jvmCapabilities";
  if (const size_t name = counters.find(kCapabilities); name != kAbsent) {
    const size_t digits = counters.find_first_not_of('\0', name + kCapabilities.size());
    if (digits != kAbsent) return counters[digits] == '0';
  }
  return HasOption("+DisableAttachMechanism", "-DisableAttachMechanism");
}

std::string JvmProcess::WithOptionFiles(std::string_view options, int depth) const {
  std::string expanded;
  while (!options.empty()) {
    const std::string_view word = options.substr(0, options.find_first_of(" \t\r\n\"'\0"sv));
    options.remove_prefix(std::min(options.size(), word.size() + 1));
    expanded.append(word).push_back(' ');
    for (const std::string_view prefix : {"@", "-XX:VMOptionsFile=", "-XX:Flags="}) {
      if (depth == 0 || !word.starts_with(prefix)) continue;
      const std::string_view file = word.substr(prefix.size());
      const std::string path = fmt::format("{}/{}", file.starts_with('/') ? "root" : "cwd", file);
      expanded += WithOptionFiles(ReadIfRegular(ProcPath(path)), depth - 1);
    }
  }
  return expanded;
}

bool JvmProcess::HasOption(std::string_view on, std::string_view off) const {
  const std::string environment = '\0' + Read("environ");
  const auto variable = [&](std::string_view name) {
    return After(environment, fmt::format("{}{}=", '\0', name), '\0');
  };
  // An argument file may name an options file, which may name a flags file.
  constexpr int kFileDepth = 3;
  const std::string options = WithOptionFiles(
      fmt::format("{} {} {} {}", variable("JAVA_TOOL_OPTIONS"), variable("JDK_JAVA_OPTIONS"),
                  Read("cmdline"), variable("_JAVA_OPTIONS")),
      kFileDepth);
  const size_t last_on = options.rfind(on);
  return last_on != kAbsent && options.find(off, last_on) == kAbsent;
}

}  // namespace tailfin::attach
