#include "tools/attach/delivery.hpp"

#include <fmt/format.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <random>

#include "common/base/error.hpp"
#include "common/process/procfs.hpp"
#include "common/process/rooted_paths.hpp"
#include "common/process/symbols/process_memory.hpp"
#include "format/wire/agents_folder.hpp"
#include "format/wire/link.hpp"
#include "tools/attach/patience.hpp"

namespace tailfin::attach {
namespace {

using symbols::IsSameFile;

// Memory first, which leaves a container's own layer as it was.
constexpr const char* kFolders[] = {"/dev/shm", "/tmp", "/var/tmp", "/run", "/dev"};
// Also its soname, to which one that is loaded answers, whatever install it came from.
constexpr const char* kLibraryName = "libtailfin.so";

bool IsMounted(const Descriptor& place, unsigned long flag) {
  struct statvfs mount {};
  return fstatvfs(place.get(), &mount) == 0 && (mount.f_flag & flag) != 0;
}

}  // namespace

Delivery::Delivery(pid_t pid, std::string library, std::string home)
    : files_(pid),
      library_(std::move(library)),
      home_(std::move(home)),
      copy_name_(fmt::format(".tailfin-library-{:08x}", std::random_device()())) {
  if (!files_.Locate("/proc/self", O_NOFOLLOW))
    obstacle_ = "it has no /proc, which the agent needs";
  // Until the daemon starts there is no socket. In a user namespace the agent cannot tell who owns
  // it.
  const std::string socket = home_ + '/' + wire::kAgentSocket;
  const bool is_near = access(socket.c_str(), F_OK) == 0
                           ? CanUse(socket, W_OK)
                           : CanUse("/", F_OK) && files_.view().credentials.user == geteuid();
  needs_outpost_ = !is_near || !IsSameFile("/proc/self/ns/user",
                                           fmt::format("/proc/{}/ns/user", LivingThread(pid)));
  if (const auto mount = needs_outpost_ ? FindMountOfAgentsFolder() : std::nullopt) {
    home_ = *mount;
    needs_outpost_ = false;
  }
  if (needs_outpost_) {
    // The same each time, so that the agent knows the daemon again.
    const size_t mark = std::hash<std::string>()(home_);
    if (const std::vector<std::string> folders = FindFolders(Use::kSocket); !folders.empty()) {
      home_ =
          fmt::format("{}/.tailfin-{}-{:016x}", folders[0], files_.view().credentials.user, mark);
    }
  }
  const bool can_load = CanUse(library_, R_OK) && !IsMounted(files_.Locate(library_), ST_NOEXEC);
  if (!can_load && !HasAgent()) library_folders_ = FindFolders(Use::kLibrary);
}

Delivery::~Delivery() { RemoveCopy(); }

bool Delivery::CanUse(const std::string& path, int access) const {
  const Descriptor place = files_.Locate(path);
  if (!place || !IsSameFile(symbols::PathOf(place.get()), path)) return false;
  const symbols::ActingAs target = files_.Act();
  return target && MayAccess(place, access);
}

// Where an agent that started with the process would have looked.
std::optional<std::string> Delivery::FindMountOfAgentsFolder() const {
  const std::string ours = fmt::format("{}/{}/{}", home_, wire::kAgentsFolder, wire::kAgentSocket);
  const std::string key = fmt::format("{}TAILFIN_HOME=", '\0');
  const std::string environment =
      '\0' +
      ReadWholeFile(fmt::format("/proc/{}/environ", LivingThread(files_.pid()))).value_or("");
  std::vector<std::string> folders{wire::kSystemHome};
  if (const size_t at = environment.find(key + '/'); at != std::string::npos) {
    folders.emplace(folders.begin(), &environment[at + key.size()]);
  }
  for (const std::string& folder : folders) {
    const Descriptor socket = files_.Locate(folder + '/' + wire::kAgentSocket);
    if (!socket || !IsSameFile(symbols::PathOf(socket.get()), ours)) continue;
    if (const symbols::ActingAs target = files_.Act(); target && MayAccess(socket, W_OK))
      return folder;
  }
  return std::nullopt;
}

bool Delivery::HasAgent() const {
  return std::ranges::any_of(symbols::ReadMappings(files_.pid()), [](const auto& mapping) {
    return mapping.is_executable && mapping.path.ends_with(std::string("/") + kLibraryName);
  });
}

// The daemon makes the socket as the process's user. We may copy the library as ourselves.
std::vector<std::string> Delivery::FindFolders(Use use) {
  std::vector<std::string> usable, faults;
  for (const char* path : kFolders) {
    const Descriptor folder = files_.Locate(path, O_DIRECTORY);
    const auto is_writable = [&] {
      if (use == Use::kLibrary && MayAccess(folder, W_OK)) return true;
      const symbols::ActingAs target = files_.Act();
      return target && MayAccess(folder, W_OK | X_OK);
    };
    if (!folder) {
      faults.push_back(fmt::format("{} is missing", path));
    } else if (IsMounted(folder, ST_RDONLY)) {
      faults.push_back(fmt::format("{} is mounted read-only", path));
    } else if (use == Use::kLibrary && IsMounted(folder, ST_NOEXEC)) {
      faults.push_back(fmt::format("{} is mounted noexec", path));
    } else if (!is_writable()) {
      faults.push_back(fmt::format("{} is not writable", path));
    } else {
      usable.emplace_back(path);
    }
  }
  if (usable.empty() && !obstacle_) {
    obstacle_ = fmt::format("as user {} it cannot reach {}, and has no folder for {} ({})",
                            files_.view().credentials.user, use == Use::kSocket ? home_ : library_,
                            use == Use::kSocket ? "a socket" : "a copy", fmt::join(faults, ", "));
  }
  return usable;
}

std::string Delivery::Describe() const {
  std::vector<std::string> steps;
  if (!library_folders_.empty()) steps.push_back("a copy of the library in " + library_folders_[0]);
  if (needs_outpost_) steps.push_back("a socket in " + home_.substr(0, home_.rfind('/')));
  return fmt::format("{}", fmt::join(steps, " and "));
}

std::string Delivery::PlaceLibrary() {
  if (!library_folders_.empty()) {
    // Two commands at once would each load their own copy.
    turn_ =
        Descriptor(open(fmt::format("/proc/{}/task", files_.pid()).c_str(), O_RDONLY | O_CLOEXEC));
    Await([&] { return flock(turn_.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; });
  }
  if (HasAgent()) return kLibraryName;
  if (library_folders_.empty()) return library_;
  int error = 0;
  for (const std::string& folder : library_folders_) {
    if (CopyInto(files_.Locate(folder, O_DIRECTORY))) {
      return fmt::format("{}/{}/{}", folder, copy_name_, kLibraryName);
    }
    error = errno;
    RemoveCopy();
  }
  throw SystemError(fmt::format("cannot copy the library to {} of process {}",
                                fmt::join(library_folders_, " or "), files_.pid()),
                    error);
}

// As ourselves, so that no other process of its user can swap it. A file system that a user
// namespace has mounted takes files only from the users that it knows.
bool Delivery::CopyInto(Descriptor parent) {
  const File source = File::Open(library_);
  const auto create = [&] {
    if (mkdirat(parent.get(), copy_name_.c_str(), 0755) != 0) return Descriptor();
    copy_parent_ = std::move(parent);
    copy_folder_ = Descriptor(openat(copy_parent_.get(), copy_name_.c_str(),
                                     O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    return Descriptor(
        openat(copy_folder_.get(), kLibraryName, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0555));
  };
  const mode_t mask = umask(0);
  Descriptor copy = create();
  if (!copy_parent_) {
    if (const symbols::ActingAs target = files_.Act()) copy = create();
  }
  umask(mask);
  if (!copy) return false;
  for (uint64_t left = source.Size(); left > 0;) {
    const ssize_t sent = sendfile(copy.get(), source.fd(), nullptr, left);
    if (sent <= 0) return false;
    left -= sent;
  }
  return true;
}

void Delivery::RemoveCopy() {
  if (!copy_parent_) return;
  unlinkat(copy_folder_.get(), kLibraryName, 0);
  unlinkat(std::exchange(copy_parent_, {}).get(), copy_name_.c_str(), AT_REMOVEDIR);
}

}  // namespace tailfin::attach
