#include "daemon/control/attach_helpers.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <grp.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "common/base/error.hpp"
#include "common/process/process_owner.hpp"
#include "common/process/procfs.hpp"
#include "common/settings/settings.hpp"

namespace tailfin::daemon {
namespace {

constexpr ptrdiff_t kMostHelpersAtOnce = 2;
// Its user can stop a helper, and must not keep the others waiting by that.
constexpr model::Nanos kTimeForHelper = 45 * model::kSecond;

// A package's upgrade replaces the daemon's file, which leaves the folder as it was.
std::string PathOfCommand() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / "tailfin";
}

pid_t Spawn(const std::string& program, std::vector<std::string> words, std::string variable,
            int errors) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const std::array<char*, 2> environment{variable.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawn_file_actions_addchdir_np(&actions, "/");
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, program.c_str(), &actions, &attributes, arguments.data(),
                                environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw SystemError("cannot start " + program, error);
  return pid;
}

}  // namespace

int BecomeUser(char** arguments) {
  const auto user = static_cast<uid_t>(strtoul(arguments[0], nullptr, 10));
  const auto group = static_cast<gid_t>(strtoul(arguments[1], nullptr, 10));
  if (setgroups(0, nullptr) == 0 && setresgid(group, group, group) == 0 &&
      setresuid(user, user, user) == 0) {
    execv(arguments[2], &arguments[2]);
  }
  fmt::print(stderr, "cannot run {} as user {}: {}\n", arguments[2], user, strerror(errno));
  return 1;
}

void AttachHelpers::Add(Order order) {
  waiting_.push_back(std::move(order));
  StartNext();
}

void AttachHelpers::StartNext() {
  const auto is_on_time = [](const auto& entry) { return !entry.second.is_overdue; };
  while (!waiting_.empty() && std::ranges::count_if(running_, is_on_time) < kMostHelpersAtOnce) {
    const Order order = std::move(waiting_.front());
    waiting_.pop_front();
    try {
      if (const std::optional<std::string> options = order.find_options()) Start(order, *options);
    } catch (const std::exception& error) {
      order.on_failure(error.what());
    }
  }
}

void AttachHelpers::Start(const Order& order, const std::string& options) {
  std::vector<std::string> words{PathOfCommand(), "attach", std::to_string(order.pid), "--agent"};
  const std::vector<std::string> settings = settings::SplitOptions(options);
  for (size_t at = 0; at + 1 < settings.size(); at += 2)
    words.push_back(settings[at] + '=' + settings[at + 1]);
  std::string program = words[0];
  if (is_host_wide_) {
    const std::optional<uid_t> user = tailfin::OwnerOf(order.pid);
    const std::vector<uint32_t> groups = ProcessStatus::Read(order.pid).Numbers("Gid");
    if (!user || groups.size() < 2) return;
    // A worker that has given up root is closed to its new user.
    if (MayInspect(*user, order.pid) || !order.is_roots()) {
      program = "/proc/self/exe";
      words.insert(words.begin(), {"tailfind", std::string(kBecomeFlag), std::to_string(*user),
                                   std::to_string(groups[1])});
    }
  }
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0)
    throw SystemError("cannot make a pipe", errno);
  Descriptor messages(ends[0]);
  const Descriptor errors(ends[1]);
  const pid_t helper = Spawn(program, std::move(words), "TAILFIN_HOME=" + home_, errors.get());
  Running& running =
      running_.emplace(helper, Running{order, OpenPidfd(helper), std::move(messages)})
          .first->second;
  running.watch = loop_.Watch(running.pidfd.get(), [this, helper] { Finish(helper); });
  loop_.After(kTimeForHelper, [this, helper, watch = std::weak_ptr(running.watch)] {
    if (watch.expired()) return;
    // It is not killed, since it may have a thread of the process in its hands.
    Running& late = running_.at(helper);
    late.is_overdue = true;
    late.order.on_failure("`tailfin attach` has not ended in 45 seconds");
    StartNext();
  });
}

void AttachHelpers::Finish(pid_t helper) {
  int status = 0;
  if (waitpid(helper, &status, WNOHANG) == 0) return;
  const Running ended = std::move(running_.extract(helper).mapped());
  if (status != 0 && !ended.is_overdue) {
    std::string said(1024, '\0');
    said.resize(std::max<ssize_t>(read(ended.messages.get(), said.data(), said.size()), 0));
    constexpr std::string_view kPreface = "tailfin: ";
    const size_t last = said.rfind(kPreface);
    said = Trim(last != std::string::npos ? said.substr(last + kPreface.size()) : said);
    ended.order.on_failure(said.empty() ? "`tailfin attach` has failed without a word" : said);
  }
  StartNext();
}

}  // namespace tailfin::daemon
