// Brings the library and the daemon within reach of a process that sees neither: one in a
// container, or another user's.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "common/process/symbols/target_files.hpp"

namespace tailfin::attach {

class Delivery {
 public:
  // Only looks. `library` and `home` are the paths that we know.
  Delivery(pid_t pid, std::string library, std::string home);
  Delivery(const Delivery&) = delete;
  Delivery& operator=(const Delivery&) = delete;
  ~Delivery();

  // Why it cannot be done, naming the folders that were tried.
  const std::optional<std::string>& obstacle() const { return obstacle_; }
  // What it takes, for a person; empty if the process reaches both by itself.
  std::string Describe() const;

  // The folder in which the agent is to find the daemon, as the process sees it.
  const std::string& home() const { return home_; }
  // If so, the daemon has to be asked to listen there.
  bool needs_outpost() const { return needs_outpost_; }

  // The name under which the process can load the library. A copy lasts as long as this object.
  std::string PlaceLibrary();

 private:
  enum class Use { kSocket, kLibrary };

  bool CanUse(const std::string& path, int access) const;
  bool HasAgent() const;
  std::optional<std::string> FindMountOfAgentsFolder() const;
  std::vector<std::string> FindFolders(Use use);
  bool CopyInto(Descriptor parent);
  void RemoveCopy();

  const symbols::TargetFiles files_;
  const std::string library_;
  std::string home_;
  bool needs_outpost_ = false;
  std::vector<std::string> library_folders_;  // Empty if it needs no copy.
  std::optional<std::string> obstacle_;

  Descriptor turn_;
  Descriptor copy_parent_, copy_folder_;
  const std::string copy_name_;
};

}  // namespace tailfin::attach
