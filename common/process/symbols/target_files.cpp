#include "common/process/symbols/target_files.hpp"

#include <fmt/core.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <filesystem>
#include <map>
#include <mutex>

#include "common/process/guests.hpp"
#include "common/process/process_owner.hpp"
#include "common/process/procfs.hpp"
#include "common/process/rooted_paths.hpp"

namespace tailfin::symbols {
namespace {

// The effective, permitted and inheritable sets of the first 32, and then of the rest.
using Capabilities = std::array<uint32_t, 6>;
constexpr gid_t kNoGroup = 65534;

// System calls, since libc would change every thread.
bool Exchange(int call, Capabilities& capabilities) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  return syscall(call, &header, capabilities.data()) == 0;
}

Credentials ThreadCredentials() {
  Credentials own{static_cast<uid_t>(setfsuid(-1)), static_cast<gid_t>(setfsgid(-1)),
                  std::vector<gid_t>(getgroups(0, nullptr))};
  own.groups.resize(getgroups(static_cast<int>(own.groups.size()), own.groups.data()));
  return own;
}

bool HaveSameIds(const Credentials& one, const Credentials& other) {
  return one.user == other.user && one.group == other.group && one.groups == other.groups;
}

bool Become(const Credentials& wanted) {
  syscall(SYS_setgroups, wanted.groups.size(), wanted.groups.data());
  setfsgid(wanted.group);
  setfsuid(wanted.user);
  return HaveSameIds(ThreadCredentials(), wanted);
}

Credentials CredentialsOfUser(uid_t user) {
  if (user != geteuid()) return {user, kNoGroup, {}};
  Credentials own = ThreadCredentials();
  own.reads_everything = user == 0;
  return own;
}

bool ReadsEverything(const ProcessStatus& status) {
  const uint64_t effective = strtoull(status.Field("CapEff").c_str(), nullptr, 16);
  return (effective & (CAP_TO_MASK(CAP_DAC_OVERRIDE) | CAP_TO_MASK(CAP_DAC_READ_SEARCH))) != 0;
}

Descriptor OpenPlace(int folder, const std::string& path) {
  return Descriptor(openat(folder, path.c_str(), O_PATH | O_CLOEXEC));
}

// Most processes have the same root, and one descriptor serves them all. While it is open, the
// kernel gives its mount's id to no other.
std::shared_ptr<const Descriptor> ShareRoot(Descriptor root, uint64_t mount, uint64_t inode) {
  auto own = std::make_shared<const Descriptor>(std::move(root));
  if (mount == 0) return own;
  // Never destroyed, since other threads may still be at work as the program exits.
  static auto& mutex = *new std::mutex;
  static auto& open = *new std::map<std::pair<uint64_t, uint64_t>, std::weak_ptr<const Descriptor>>;
  const std::lock_guard lock(mutex);
  if (auto known = open[{mount, inode}].lock()) return known;
  std::erase_if(open, [](const auto& entry) { return entry.second.expired(); });
  open[{mount, inode}] = own;
  return own;
}

}  // namespace

ActingAs::ActingAs(const Credentials& credentials) {
  if (!Exchange(SYS_capget, capabilities_)) return;
  if (geteuid() == 0 || (capabilities_[0] & CAP_TO_MASK(CAP_SETUID)) != 0) {
    if (Credentials own = ThreadCredentials(); !HaveSameIds(own, credentials)) {
      prctl(PR_GET_PDEATHSIG, &death_signal_);  // A change of user clears it.
      own_ = std::move(own);
      if (!Become(credentials)) {
        errno = EPERM;
        return;
      }
    }
  }
  Capabilities kept = capabilities_;
  kept[0] &= credentials.reads_everything ? CAP_TO_MASK(CAP_DAC_READ_SEARCH) : 0;
  kept[3] = 0;
  has_worked_ = kept == capabilities_ || Exchange(SYS_capset, kept);
}

ActingAs::~ActingAs() {
  const int error = errno;
  const auto regain = [this] {
    if ((capabilities_[0] | capabilities_[3]) != 0) Exchange(SYS_capset, capabilities_);
  };
  regain();
  if (own_) {
    if (!Become(*own_)) std::abort();
    regain();  // The kernel adjusts them as the user changes.
    prctl(PR_SET_PDEATHSIG, death_signal_);
  }
  errno = error;
}

TargetFiles::TargetFiles(pid_t pid, uid_t owner)
    : pid_(pid),
      owner_(owner),
      process_(std::make_shared<Descriptor>(OpenPlace(AT_FDCWD, fmt::format("/proc/{}", pid)))),
      view_{CredentialsOfUser(owner)} {
  Refresh();
  if (!root_) SetRoot(OpenPlace(AT_FDCWD, "/"));
}

TargetFiles TargetFiles::Under(const std::string& root) {
  TargetFiles files(getpid());
  files.SetRoot(OpenPlace(AT_FDCWD, root));
  return files;
}

void TargetFiles::Refresh() {
  if (!*process_) return;
  const std::string thread = ThreadFolder();
  Descriptor root = OpenPlace(process_->get(), thread + "root");
  const bool has_root = static_cast<bool>(root);
  was_seen_ = was_seen_ || root || errno == EACCES;
  if (root) SetRoot(std::move(root));
  std::error_code ended;
  const std::string folder =
      std::filesystem::read_symlink(PathOf(process_->get()) + '/' + thread + "cwd", ended);
  if (!ended) working_folder_ = folder;

  const bool read_everything = view_.credentials.reads_everything;
  const bool is_guest = IsGuest(owner_);
  // First, since no process leaves a user namespace.
  const bool may_be_anyone = !is_guest || (!IsInOurNamespace() && OwnerOf(pid_) == owner_);
  const ProcessStatus status(
      ReadWholeFile(PathOf(process_->get()) + '/' + thread + "status").value_or(""));
  const std::vector<uint32_t> users = status.Numbers("Uid");
  const std::vector<uint32_t> groups = status.Numbers("Gid");
  if (users.size() != 4 || groups.size() != 4) return;
  // The ids are real, effective, saved and for files. A set-group-ID program keeps the real one.
  view_.credentials =
      may_be_anyone || users[3] == owner_
          ? Credentials{users[3], groups[is_guest ? 0 : 3], status.Numbers("Groups")}
          : CredentialsOfUser(owner_);
  // One that has ended shows its capabilities still, but no longer its namespace.
  view_.credentials.reads_everything = !is_guest && ReadsEverything(status) &&
                                       (IsInOurNamespace() || (!has_root && read_everything));
}

std::string TargetFiles::ThreadFolder() const {
  if (OpenPlace(process_->get(), "root")) return "";
  const pid_t thread = LivingThread(pid_);
  return thread == pid_ ? "" : fmt::format("task/{}/", thread);
}

bool TargetFiles::IsInOurNamespace() const {
  return IsSameFile(PathOf(process_->get()) + "/ns/user", "/proc/self/ns/user");
}

bool TargetFiles::MayInspect() const {
  return !IsGuest(owner_) || tailfin::MayInspect(owner_, pid_) ||
         tailfin::MayInspect(owner_, LivingThread(pid_));
}

void TargetFiles::SetRoot(Descriptor root) {
  struct statx status {};
  statx(root.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &status);
  const uint64_t mount = MountIdOf(root);
  if (root_ && mount == view_.root_mount && status.stx_ino == view_.root_inode) return;
  view_.root_mount = mount;
  view_.root_inode = status.stx_ino;
  root_ = ShareRoot(std::move(root), view_.root_mount, view_.root_inode);
}

Descriptor TargetFiles::Locate(const std::string& path, int flags) const {
  const std::string whole = path.starts_with('/') ? path : working_folder_ + '/' + path;
  const ActingAs target = Act();
  return target ? LocateInRoot(*root_, whole, flags) : Descriptor();
}

Descriptor TargetFiles::Reopen(const Descriptor& place) const {
  if (!place) return {};
  const ActingAs target = Act();
  struct stat status {};
  struct statfs system {};
  if (!target || fstat(place.get(), &status) != 0 || fstatfs(place.get(), &system) != 0) return {};
  // In /proc, "self" would be us.
  if (!S_ISREG(status.st_mode) || system.f_type == PROC_SUPER_MAGIC) {
    errno = EINVAL;
    return {};
  }
  return Descriptor(open(PathOf(place.get()).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

Descriptor TargetFiles::OpenFile(const std::string& path) const { return Reopen(Locate(path)); }

Descriptor TargetFiles::OpenHeld(const std::string& link) const { return Reopen(LocateHeld(link)); }

Descriptor TargetFiles::LocateHeld(const std::string& link) const {
  return OpenPlace(process_->get(), ThreadFolder() + link);
}

bool IsSameFile(const std::string& one, const std::string& other) {
  struct stat first {};
  struct stat second {};
  return stat(one.c_str(), &first) == 0 && stat(other.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

std::string PathOf(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

}  // namespace tailfin::symbols
