// Chooses processes by what they are, and not by their ids. The command line and the daemon's rules
// share it. The descendants of a process that fits are chosen too, unless they leave its unit,
// cgroup, container or user.
#pragma once

#include <sys/types.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

namespace tailfin {

// What a selector asks about a process.
struct ProcessTraits {
  pid_t pid = 0;
  pid_t parent = 0;
  uint64_t start_time = 0;
  std::string name = {};     // See ReadUsefulName.
  std::string program = {};  // The kernel's name for it.
  std::vector<std::string> cgroups = {};
  std::string container = {};
  std::optional<uid_t> user = {};

  // Nothing for a process that has ended, and for a thread of the kernel's.
  static std::optional<ProcessTraits> Read(pid_t pid);
};

// Every process that can be seen, but the caller.
std::vector<ProcessTraits> ListProcesses();

// All parts that are given must fit. Each but the first is a pattern.
class Selector {
 public:
  enum Part : uint8_t { kTree, kUnit, kCgroup, kContainer, kName, kUser };
  static constexpr std::array<std::string_view, 6> kPartNames{"tree",      "unit", "cgroup",
                                                              "container", "name", "user"};

  // Throws an Error that says what to type instead.
  void Set(Part part, std::string_view text);
  const std::string& operator[](Part part) const { return parts_.at(part); }
  bool empty() const;
  // The root of `--tree`; 0 if there is none.
  pid_t root() const;

  // As it is typed, such as "--unit shop.service". Two selectors are the same if this is.
  std::string Format() const;
  static Selector Parse(std::string_view formatted);

  // With `--tree`, only the root itself fits.
  bool Fits(const ProcessTraits& process) const;
  // For a process that descends from a chosen one, or was chosen before.
  bool Keeps(const ProcessTraits& process) const;
  // By position, with the descendants.
  std::vector<bool> Choose(const std::vector<ProcessTraits>& processes) const;
  // As in "; near names: nginx, ngin". Empty if nothing is near.
  std::string SuggestNear(const std::vector<ProcessTraits>& processes) const;

 private:
  bool Fits(Part part, const ProcessTraits& process) const;
  // What the process has to compare with that part.
  static std::vector<std::string> ValuesOf(Part part, const ProcessTraits& process);

  std::array<std::string, kPartNames.size()> parts_;
};

// The few of `names` that are nearest to what was typed, in the words of Selector::SuggestNear.
std::string SuggestNames(std::string_view typed, std::vector<std::string> names);

}  // namespace tailfin
