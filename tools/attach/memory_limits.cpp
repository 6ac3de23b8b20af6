#include "tools/attach/memory_limits.hpp"

#include <fmt/core.h>
#include <linux/capability.h>

#include <sstream>

#include "common/base/text.hpp"
#include "common/process/procfs.hpp"

namespace tailfin::attach {
namespace {

// The agent's thread, its buffer and an arena of malloc's for that thread fit in this.
constexpr uint64_t kRoomNeeded = uint64_t{200} << 20;

// A line of /proc/PID/status, such as "VmSize", in bytes.
uint64_t BytesInUse(const ProcessStatus& status, std::string_view key) {
  return strtoull(status.Field(key).c_str(), nullptr, 10) << 10;
}

// What is left below a soft limit of /proc/PID/limits; nothing if that is plenty.
std::optional<uint64_t> TightRoom(const std::string& limits, std::string_view name, uint64_t used) {
  const size_t line = limits.find(name);
  if (line == std::string::npos) return std::nullopt;
  const char* const text = &limits[line + name.size()];
  char* end = nullptr;
  const uint64_t limit = strtoull(text, &end, 10);
  if (end == text) return std::nullopt;  // It says "unlimited".
  const uint64_t room = limit - std::min(limit, used);
  return room < kRoomNeeded ? std::optional(room) : std::nullopt;
}

// A program that guards a few secrets with mlock has no reason to lock code or its whole stack.
// The kernel does not show MCL_FUTURE itself; the attach stub finds that out for certain.
bool HasLockedAllMemory(pid_t thread) {
  std::istringstream lines(ReadWholeFile(fmt::format("/proc/{}/smaps", thread)).value_or(""));
  for (std::string line; std::getline(lines, line);) {
    const auto has = [&](const char* flag) { return line.find(flag) != std::string::npos; };
    if (line.starts_with("VmFlags:") && has(" lo ") && (has(" ex ") || has(" gd "))) return true;
  }
  return false;
}

}  // namespace

std::optional<std::string> MemoryHazard(pid_t thread) {
  const ProcessStatus status = ProcessStatus::Read(thread);
  const std::string limits = ReadWholeFile(fmt::format("/proc/{}/limits", thread)).value_or("");
  if (const uint64_t locked = BytesInUse(status, "VmLck"); locked != 0) {
    if (HasLockedAllMemory(thread)) return "it locks all of its memory, and would lock the agent's";
    const uint64_t capabilities = strtoull(status.Field("CapEff").c_str(), nullptr, 16);
    const auto room = TightRoom(limits, "Max locked memory", locked);
    if (room && (capabilities & CAP_TO_MASK(CAP_IPC_LOCK)) == 0) {
      return fmt::format("it locks memory, and its limit on that leaves only {}",
                         FormatBytes(*room));
    }
  }
  if (const auto room = TightRoom(limits, "Max address space", BytesInUse(status, "VmSize"))) {
    return fmt::format("its limit on address space leaves only {}", FormatBytes(*room));
  }
  if (const auto room = TightRoom(limits, "Max data size", BytesInUse(status, "VmData"))) {
    return fmt::format("its limit on data leaves only {}", FormatBytes(*room));
  }
  return std::nullopt;
}

}  // namespace tailfin::attach
