// The file system as a recorded process has it. A process chooses the paths of its modules, debug
// files, perf map and JFR repository, and whoever opens them may be root. So each is opened here:
// inside the process's root, with its user and groups, and with no capability that it lacks.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/file.hpp"

namespace tailfin::symbols {

struct Credentials {
  uid_t user = 0;
  gid_t group = 0;
  std::vector<gid_t> groups;
  bool reads_everything = false;  // As root does, by a capability.
  auto operator<=>(const Credentials&) const = default;
};

// Until the end of the scope, this thread reaches files with these credentials alone. A
// process without the privilege to change its user keeps its own.
class ActingAs {
 public:
  explicit ActingAs(const Credentials& credentials);
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;
  ~ActingAs();

  // If it is false, nothing may be done on their behalf.
  explicit operator bool() const { return has_worked_; }

 private:
  std::array<uint32_t, 6> capabilities_{};
  std::optional<Credentials> own_;  // Set if they have been changed.
  int death_signal_ = 0;
  bool has_worked_ = false;
};

// Copies are cheap. Any thread may call the const functions. A failure gives a closed descriptor
// and sets errno.
class TargetFiles {
 public:
  // What decides which file a path leads to, and whether it can be read.
  struct View {
    Credentials credentials;
    uint64_t root_mount = 0;
    uint64_t root_inode = 0;
    auto operator<=>(const View&) const = default;
  };

  // `owner` will see what is read, and must gain nothing by a set-id program or a reused pid. If
  // the process has ended or hides its root, ours stands in.
  explicit TargetFiles(pid_t pid, uid_t owner = geteuid());
  // As if this process had changed its root to that folder.
  static TargetFiles Under(const std::string& root);

  // Follows a change of user, root or working folder. Once the process has ended, the last stay.
  void Refresh();

  pid_t pid() const { return pid_; }
  uid_t owner() const { return owner_; }
  const View& view() const { return view_; }
  // False if it had ended before its root could be seen.
  bool was_seen() const { return was_seen_; }
  // Whether its owner could read its memory and mappings now. Ask after reading them.
  bool MayInspect() const;

  // For reading. Nothing but a regular file is opened, so it never waits for a FIFO or a device.
  Descriptor OpenFile(const std::string& path) const;
  // With O_PATH. Work in a folder under Act.
  Descriptor Locate(const std::string& path, int flags = 0) const;
  // Like OpenFile, for what has been located.
  Descriptor Reopen(const Descriptor& place) const;
  // Like OpenFile, for a link in /proc/PID to a file that the process holds, such as "exe".
  Descriptor OpenHeld(const std::string& link) const;
  // The same with O_PATH. Alone among these, it never waits for the file's file system.
  Descriptor LocateHeld(const std::string& link) const;

  [[nodiscard]] ActingAs Act() const { return ActingAs(view_.credentials); }

 private:
  // The folder, within its own in /proc, of a thread that lives; empty for the main one.
  std::string ThreadFolder() const;
  bool IsInOurNamespace() const;  // Of users.
  void SetRoot(Descriptor root);

  pid_t pid_;
  uid_t owner_;
  std::shared_ptr<const Descriptor>
      process_;  // Its folder in /proc, which no later process shares.
  std::shared_ptr<const Descriptor> root_;
  std::string working_folder_;
  View view_;
  bool was_seen_ = false;
};

// Whether both paths lead to one file.
bool IsSameFile(const std::string& one, const std::string& other);
// A name for an open file or folder, for calls that take no descriptor.
std::string PathOf(int descriptor);

}  // namespace tailfin::symbols
