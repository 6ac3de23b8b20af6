#include "common/process/cgroup.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "common/base/file.hpp"

namespace tailfin {
namespace {

constexpr size_t kAbsent = std::string_view::npos;

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; end != kAbsent; text.remove_prefix(end == kAbsent ? 0 : end + 1)) {
    end = text.find(separator);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

bool IsListed(std::string_view controller, std::string_view list) {
  return std::ranges::count(Split(list, ','), controller) != 0;
}

// Docker, containerd, CRI-O and Podman write 64 hexadecimal digits, bare or as in
// "docker-ID.scope". Their monitor, conmon, has a group of that name too, but is outside.
std::string_view IdIn(std::string_view name) {
  constexpr std::string_view kLxc = "lxc.payload.";
  if (name.starts_with(kLxc)) return name.substr(kLxc.size());
  if (name.find("conmon") != kAbsent) return {};
  if (name.ends_with(".scope")) name = name.substr(0, name.rfind('.'));
  name.remove_prefix(name.find_last_not_of("0123456789abcdef") + 1);
  return name.size() == 64 ? name : std::string_view();
}

std::optional<uint64_t> ReadKills(const std::string& path) {
  return FindCount(ReadWholeFile(path).value_or(""), "oom_kill ");
}

std::string Above(const std::string& folder) { return folder.substr(0, folder.rfind('/')); }

}  // namespace

std::string ReadCgroups(pid_t pid) {
  return ReadWholeFile(fmt::format("/proc/{}/cgroup", pid)).value_or("");
}

std::vector<std::string> ListCgroupPaths(std::string_view cgroups) {
  std::vector<std::string> paths;
  for (const std::string_view line : Split(cgroups, '\n')) {
    const std::string_view path = line.substr(std::min(line.find('/'), line.size()));
    if (path.size() > 1 && std::ranges::count(paths, path) == 0) paths.emplace_back(path);
  }
  return paths;
}

std::string FindContainerId(std::string_view cgroups) {
  for (const std::string_view line : Split(cgroups, '\n')) {
    std::string_view innermost;
    for (const std::string_view name : Split(line, '/')) {
      if (const std::string_view id = IdIn(name); !id.empty()) innermost = id;
    }
    if (!innermost.empty()) return std::string(innermost);
  }
  return {};
}

std::optional<uint64_t> FindCount(const std::string& lines, std::string_view key) {
  const size_t at = ('\n' + lines).find('\n' + std::string(key));
  if (at == kAbsent) return std::nullopt;
  return strtoull(&lines[at + key.size()], nullptr, 10);
}

std::optional<CgroupPlace> CgroupPlace::Find(std::string_view controller, std::string_view cgroups,
                                             std::string_view mounts) {
  CgroupPlace group;
  // "NUMBER:CONTROLLERS:PATH". Version 2 names no controller, and has those that version 1 leaves.
  for (const std::string_view line : Split(cgroups, '\n')) {
    const std::vector<std::string_view> parts = Split(line, ':');
    if (parts.size() < 3 ||
        !(parts[1].empty() ? group.path.empty() : IsListed(controller, parts[1])))
      continue;
    group.is_version_2 = parts[1].empty();
    group.path = line.substr(parts[0].size() + parts[1].size() + 2);
  }
  // A path that leads upwards is outside our cgroup namespace.
  if (group.path.empty() || group.path.starts_with("/..")) return std::nullopt;
  // "ID PARENT DEVICE ROOT FOLDER ... TYPE SOURCE OPTIONS"
  for (const std::string_view line : Split(mounts, '\n')) {
    const std::vector<std::string_view> words = Split(line, ' ');
    if (words.size() < 10) continue;
    const std::string_view type = words[words.size() - 3];
    if (group.is_version_2 ? type != "cgroup2"
                           : type != "cgroup" || !IsListed(controller, words.back())) {
      continue;
    }
    const std::string root(words[3] == "/" ? "" : words[3]);
    if (!(group.path + '/').starts_with(root + '/')) continue;
    group.mount = words[4];
    group.folder = group.mount + (group.path == "/" ? "" : group.path.substr(root.size()));
    return group;
  }
  return std::nullopt;
}

std::vector<std::string> CgroupPlace::Lineage() const {
  std::vector<std::string> folders;
  for (std::string next = folder; next.size() >= mount.size(); next = Above(next))
    folders.push_back(next);
  return folders;
}

std::optional<MemoryCgroup> MemoryCgroup::Find(std::string_view cgroups, std::string_view mounts) {
  std::optional<CgroupPlace> place = CgroupPlace::Find("memory", cgroups, mounts);
  return place ? std::optional(MemoryCgroup(std::move(*place))) : std::nullopt;
}

std::optional<uint64_t> MemoryCgroup::CountKills() const {
  return ReadKills(place_.folder +
                   (place_.is_version_2 ? "/memory.events" : "/memory.oom_control"));
}

std::optional<uint64_t> MemoryCgroup::CountKillsAbove() const {
  if (!place_.is_version_2 || place_.folder == place_.mount) return std::nullopt;
  return ReadKills(Above(place_.folder) + "/memory.events");
}

uint64_t MemoryCgroup::ReadLimit() const {
  constexpr uint64_t kNone = uint64_t{1} << 62;  // Version 1 has a number above this for none.
  uint64_t least = kNone;
  for (const std::string& folder : place_.Lineage()) {
    const auto text =
        ReadWholeFile(folder + (place_.is_version_2 ? "/memory.max" : "/memory.limit_in_bytes"));
    const uint64_t limit = strtoull(text.value_or("").c_str(), nullptr, 10);
    if (limit != 0) least = std::min(least, limit);
  }
  return least == kNone ? 0 : least;
}

uint64_t MemoryCgroup::ReadUse() const {
  const auto text = ReadWholeFile(
      place_.folder + (place_.is_version_2 ? "/memory.current" : "/memory.usage_in_bytes"));
  return strtoull(text.value_or("").c_str(), nullptr, 10);
}

}  // namespace tailfin
