#include "tools/attach/hotspot_process.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "common/base/error.hpp"
#include "common/base/file.hpp"
#include "common/process/procfs.hpp"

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

}  // namespace

std::string JvmProcess::ProcPath(std::string_view name) const {
  return fmt::format("/proc/{}/{}", pid_, name);
}

std::string JvmProcess::Read(std::string_view name) const {
  return ReadWholeFile(ProcPath(name)).value_or("");
}

std::string JvmProcess::ReadItsFile(const std::string& path) const {
  constexpr uint64_t kLargest = 16 << 20;
  Descriptor descriptor = files_.OpenFile(path);
  if (!descriptor) return {};
  const File file(std::move(descriptor), path);
  return file.Read(0, std::min(file.Size(), kLargest));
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
  const ProcessStatus status = ProcessStatus::Read(pid_);
  const std::string state = status.Field("State");
  if (state.empty() || (state[0] == 'Z' && status.Field("Threads") == "1")) {
    throw Error(fmt::format("process {} has ended; check the pid", pid_));
  }
  const uint64_t caught = std::stoull(status.Field("SigCgt"), nullptr, 16);
  constexpr size_t kEffective = 1;
  return {.stopped = state[0] == 'T' || state[0] == 't',
          .catches_quit = (caught >> (SIGQUIT - 1) & 1) != 0,
          .user = status.Numbers("Uid").at(kEffective),
          .group = status.Numbers("Gid").at(kEffective),
          .inner_pid = std::to_string(status.InnerId().value_or(pid_))};
}

// Later JDKs catch SIGQUIT long before they can act on it, and then delete any socket that they
// find. They start the service thread after both.
bool JvmProcess::HasStarted() const {
  for (const pid_t thread : ListNumbers(ProcPath("task"))) {
    if (Read(fmt::format("task/{}/comm", thread)) == "Service Thread\n") return true;
  }
  // JDK 8 may not name its threads, but catches the signal late.
  return IsJdk8() && Status().catches_quit;
}

bool JvmProcess::HasMusl() const { return Read("maps").find("/ld-musl-") != kAbsent; }

// By its folders.
bool JvmProcess::IsJdk8() const {
  const std::string mappings = Read("maps");
  return mappings.find("/lib/amd64/") != kAbsent || mappings.find("/lib/aarch64/") != kAbsent;
}

// A socket keeps the name under which it was bound, which comes after its inode.
bool JvmProcess::HoldsAttachSocket() const {
  const std::string sockets = Read("net/unix");
  const std::string name = fmt::format(" /tmp/.java_pid{}.tmp\n", Status().inner_pid);
  return std::ranges::any_of(ListNumbers(ProcPath("fd")), [&](int number) {
    std::error_code closed;
    const std::string link = fs::read_symlink(ProcPath(fmt::format("fd/{}", number)), closed);
    const std::string_view inode = After(link, "socket:[", ']');
    return !inode.empty() && sockets.find(fmt::format(" {}{}", inode, name)) != kAbsent;
  });
}

bool JvmProcess::AttachIsDisabled() const {
  const std::string maps = Read("maps");
  constexpr std::string_view kCounterFolder = "/tmp/hsperfdata_";
  const std::string counters =
      ReadItsFile(fmt::format("{}{}", kCounterFolder, After(maps, kCounterFolder, '\n')));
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
      expanded += WithOptionFiles(ReadItsFile(std::string(word.substr(prefix.size()))), depth - 1);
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
