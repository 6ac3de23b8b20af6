// A folder with a socket for agents, among the files of a process. It is made, mended and removed
// as that process could. Each call may wait forever, since the folder can be on FUSE.
#pragma once

#include <optional>
#include <string>

#include "common/process/symbols/target_files.hpp"

namespace tailfin::daemon {

class SocketFolder {
 public:
  using Id = std::pair<dev_t, ino_t>;
  struct Listener {
    Id folder;
    Descriptor socket;
  };

  SocketFolder(symbols::TargetFiles files, std::string path)
      : files_(std::move(files)), path_(std::move(path)) {}

  const std::string& path() const { return path_; }

  // Nothing if the folder is missing.
  std::optional<Id> Identify() const;
  bool HasSocket() const;
  // Makes the folder if need be, and a new socket. Throws if it cannot.
  Listener Listen() const;
  void KeepPassiveMark() const;
  void Remove() const;

 private:
  Descriptor LocateParent() const;
  // Closed, with errno set, unless the folder is the user's alone.
  Descriptor LocatePrivate() const;

  symbols::TargetFiles files_;
  std::string path_;
};

}  // namespace tailfin::daemon
