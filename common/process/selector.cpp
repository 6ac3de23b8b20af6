#include "common/process/selector.hpp"

#include <fmt/format.h>
#include <pwd.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "common/base/error.hpp"
#include "common/base/text.hpp"
#include "common/process/cgroup.hpp"
#include "common/process/procfs.hpp"
#include "common/process/program_name.hpp"
#include "common/settings/edit_distance.hpp"
#include "common/settings/pattern.hpp"
#include "common/settings/settings.hpp"

namespace tailfin {
namespace {

constexpr size_t kLongestPart = 1024;

bool IsUnit(std::string_view name) {
  return name.ends_with(".service") || name.ends_with(".scope") || name.ends_with(".slice");
}

// People paste the folder too, which in version 1 begins with that of a controller.
std::string CgroupPath(std::string_view text) {
  constexpr std::string_view kMount = "/sys/fs/cgroup";
  if (text.starts_with(kMount)) {
    text.remove_prefix(kMount.size());
    const std::string_view first = text.substr(0, text.find('/', 1));
    struct stat top {};
    struct stat below {};
    if (stat(std::string(kMount).c_str(), &top) == 0 &&
        stat(fmt::format("{}{}", kMount, first).c_str(), &below) == 0 &&
        top.st_dev != below.st_dev) {
      text.remove_prefix(first.size());
    }
  }
  while (text.ends_with('/')) text.remove_suffix(1);
  return fmt::format("{}{}", text.starts_with('/') || text.starts_with('*') ? "" : "/", text);
}

std::string UserNumber(const std::string& text) {
  if (settings::detail::ParseCount(text)) return text;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> room{};
  getpwnam_r(text.c_str(), &entry, room.data(), room.size(), &found);
  if (found == nullptr) throw Error("there is no such user; give a name or a number");
  return std::to_string(entry.pw_uid);
}

bool FitsGlob(Selector::Part part, std::string_view glob, std::string_view value) {
  if (settings::MatchesGlob(glob, value)) return true;
  // Runtimes show the start of an id, and the kernel keeps only that of a program's name.
  if (part == Selector::kContainer) return value.starts_with(glob) && glob.size() >= 3;
  if (part == Selector::kUnit) return settings::MatchesGlob(std::string(glob) + ".service", value);
  return part == Selector::kName && value.size() == 15 && glob.starts_with(value);
}

}  // namespace

std::optional<ProcessTraits> ProcessTraits::Read(pid_t pid) {
  const auto stat = ProcessStat::Read(pid);
  if (!stat || stat->IsOfKernel() || (stat->state() == 'Z' && stat->threads() <= 1)) {
    return std::nullopt;
  }
  const std::string cgroups = ReadCgroups(pid);
  const std::vector<uint32_t> users = ProcessStatus::Read(pid).Numbers("Uid");
  return ProcessTraits{pid,
                       stat->parent(),
                       stat->start_time(),
                       ReadUsefulName(pid, stat->name()),
                       WithoutTitle(stat->name()),
                       ListCgroupPaths(cgroups),
                       FindContainerId(cgroups),
                       users.size() > 1 ? std::optional(users[1]) : std::nullopt};
}

std::vector<ProcessTraits> ListProcesses() {
  std::vector<ProcessTraits> processes;
  for (const pid_t pid : ListNumbers("/proc")) {
    if (auto traits = pid != getpid() ? ProcessTraits::Read(pid) : std::nullopt)
      processes.push_back(std::move(*traits));
  }
  return processes;
}

void Selector::Set(Part part, std::string_view text) {
  std::string value(Trim(text));
  if (value.empty() || value.size() > kLongestPart)
    throw Error("give a name or a pattern of up to 1,024 bytes; '*' fits all");
  if (part == kTree) {
    const auto pid = settings::detail::ParseCount(value);
    if (pid <= 0 || pid > INT32_MAX) throw Error("give one process id, as `ps` shows it");
    value = std::to_string(pid.value_or(0));
  }
  if (part == kCgroup) value = CgroupPath(value);
  if (part == kName && value.starts_with('/') && !value.ends_with('/'))
    value.erase(0, value.rfind('/') + 1);
  if (part == kUser) value = UserNumber(value);
  // Kubernetes shows an id as "containerd://ID".
  if (const size_t scheme = value.find("://"); part == kContainer && scheme != std::string::npos)
    value.erase(0, scheme + 3);
  parts_.at(part) = std::move(value);
}

bool Selector::empty() const { return std::ranges::all_of(parts_, &std::string::empty); }

pid_t Selector::root() const {
  return static_cast<pid_t>(settings::detail::ParseCount(parts_[kTree]).value_or(0));
}

std::string Selector::Format() const {
  std::string text;
  for (size_t part = 0; part < parts_.size(); ++part) {
    if (!parts_.at(part).empty())
      text += settings::FormatOption(kPartNames.at(part), parts_.at(part));
  }
  return std::string(Trim(text));
}

Selector Selector::Parse(std::string_view formatted) {
  Selector selector;
  const std::vector<std::string> words = settings::SplitOptions(formatted);
  for (size_t at = 0; at < words.size(); at += 2) {
    const auto* const name = std::ranges::find_if(
        kPartNames, [&](std::string_view part) { return words[at] == fmt::format("--{}", part); });
    if (name == kPartNames.end() || at + 1 == words.size())
      throw Error("the selector does not parse");
    selector.Set(static_cast<Part>(name - kPartNames.begin()), words[at + 1]);
  }
  return selector;
}

std::vector<std::string> Selector::ValuesOf(Part part, const ProcessTraits& process) {
  std::vector<std::string> values;
  if (part == kTree) values = {std::to_string(process.pid)};
  if (part == kUser && process.user) values = {std::to_string(*process.user)};
  if (part == kContainer && !process.container.empty()) values = {process.container};
  if (part == kName) {
    // A class goes without its package too, and a file without its suffix.
    const size_t dot = process.name.rfind('.');
    const bool is_class = dot != std::string::npos && isupper(process.name[dot + 1] & 0xff) != 0;
    values = {process.name, process.program};
    if (process.name != process.program)
      values.push_back(is_class ? process.name.substr(dot + 1) : process.name.substr(0, dot));
  }
  if (part == kCgroup) values = {"/"};
  if (part != kCgroup && part != kUnit) return values;
  // A process is also in each group above its own.
  for (std::string_view path : process.cgroups) {
    for (; path.size() > 1 && path.starts_with('/'); path = path.substr(0, path.rfind('/'))) {
      const std::string_view name = path.substr(path.rfind('/') + 1);
      if (part == kCgroup || IsUnit(name)) values.emplace_back(part == kCgroup ? path : name);
    }
  }
  return values;
}

bool Selector::Fits(Part part, const ProcessTraits& process) const {
  if (parts_.at(part).empty()) return true;
  const std::vector<std::string> values = ValuesOf(part, process);
  return !values.empty() && settings::MatchesPatternBy(parts_.at(part), [&](std::string_view glob) {
    return std::ranges::any_of(values,
                               [&](const auto& value) { return FitsGlob(part, glob, value); });
  });
}

bool Selector::Fits(const ProcessTraits& process) const {
  return Fits(kTree, process) && Fits(kName, process) && Keeps(process);
}

bool Selector::Keeps(const ProcessTraits& process) const {
  return Fits(kUser, process) && Fits(kContainer, process) && Fits(kUnit, process) &&
         Fits(kCgroup, process);
}

// Of the processes that have had one id, a parent is the last that began before its child. Each
// program of a process is an entry of its own.
std::vector<bool> Selector::Choose(const std::vector<ProcessTraits>& processes) const {
  using Key = std::pair<pid_t, uint64_t>;
  std::map<Key, std::vector<size_t>> programs;
  for (size_t at = 0; at < processes.size(); ++at)
    programs[{processes[at].pid, processes[at].start_time}].push_back(at);
  std::multimap<Key, Key> children;
  std::vector<Key> pending;
  for (const auto& [key, entries] : programs) {
    const pid_t parent = processes[entries.front()].parent;
    const auto after = programs.upper_bound({parent, key.second});
    if (after != programs.begin() && std::prev(after)->first.first == parent)
      children.emplace(std::prev(after)->first, key);
    const auto later = programs.upper_bound(key);
    const bool is_superseded =
        root() != 0 && later != programs.end() && later->first.first == key.first;
    if (!is_superseded &&
        std::ranges::any_of(entries, [&](size_t at) { return Fits(processes[at]); }))
      pending.push_back(key);
  }
  std::vector<bool> chosen(processes.size());
  while (!pending.empty()) {
    const Key key = pending.back();
    pending.pop_back();
    bool is_new = false;
    for (const size_t at : programs[key]) {
      if (!chosen[at] && Keeps(processes[at])) chosen[at] = is_new = true;
    }
    for (auto [child, end] = children.equal_range(key); is_new && child != end; ++child)
      pending.push_back(child->second);
  }
  return chosen;
}

std::string Selector::SuggestNear(const std::vector<ProcessTraits>& processes) const {
  for (const Part part : {kName, kUnit, kContainer, kCgroup}) {
    if (parts_.at(part).empty()) continue;
    std::vector<std::string> names;
    for (const ProcessTraits& process : processes) {
      for (const std::string& value : ValuesOf(part, process))
        names.push_back(part == kContainer ? value.substr(0, 12) : value);
    }
    if (std::string near = SuggestNames(parts_.at(part), std::move(names)); !near.empty())
      return near;
  }
  return "";
}

std::string SuggestNames(std::string_view typed, std::vector<std::string> names) {
  constexpr size_t kMostShown = 4;
  std::string wanted = Lowercase(typed);
  std::erase(wanted, '*');
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  std::multimap<size_t, std::string> near;
  for (const std::string& name : names) {
    std::string plain = Lowercase(name);
    if (plain.ends_with(".service") && !IsUnit(wanted)) plain.resize(plain.rfind('.'));
    const size_t distance = settings::EditDistance(wanted, plain);
    const bool is_part = wanted.size() >= 3 && plain.find(wanted) != std::string::npos;
    if (!name.empty() &&
        (is_part || distance <= 1 + wanted.size() / 4 || names.size() <= kMostShown))
      near.emplace(distance, Printable(name));
  }
  std::vector<std::string> shown;
  for (const auto& [distance, name] : near) {
    if (shown.size() < kMostShown) shown.push_back(name);
  }
  return shown.empty() ? "" : fmt::format("; near names: {}", fmt::join(shown, ", "));
}

}  // namespace tailfin
