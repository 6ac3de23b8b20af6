// HotSpot listens on /tmp/.java_pidN once it has had a SIGQUIT while /tmp/.attach_pidN exists. At
// any other time that signal kills it or prints a thread dump, so it is sent at most once, and only
// when everything shows that the JVM will take it as meant.
#include "tools/attach/hotspot.hpp"

#include <fmt/core.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>

#include "common/base/error.hpp"
#include "common/base/file.hpp"
#include "common/process/rooted_paths.hpp"
#include "common/process/sandbox/call_trial.hpp"
#include "tools/attach/hotspot_process.hpp"
#include "tools/attach/native_process.hpp"
#include "tools/attach/patience.hpp"
#include "tools/attach/seccomp.hpp"

namespace tailfin::attach {
namespace {

constexpr size_t kLongestArgument = 1024;

// JDK 8 accepts only its own user, and root should not write where another user points.
class ActingAs {
 public:
  explicit ActingAs(const JvmStatus& target) : switched_(geteuid() == 0) {
    if (switched_ && (setegid(target.group) != 0 || seteuid(target.user) != 0)) {
      throw SystemError(fmt::format("cannot act as user {}", target.user), errno);
    }
  }
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;
  ~ActingAs() {
    if (switched_ && (seteuid(0) != 0 || setegid(group_) != 0)) std::abort();
  }

 private:
  gid_t group_ = getegid();
  bool switched_;
};

// Holds back Ctrl-C and its like until the end of the scope.
class Uninterrupted {
 public:
  Uninterrupted() {
    sigset_t held;
    sigemptyset(&held);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) sigaddset(&held, signal);
    pthread_sigmask(SIG_BLOCK, &held, &before_);
  }
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;
  ~Uninterrupted() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

class Attachment {
 public:
  explicit Attachment(pid_t pid) : jvm_(pid), status_(jvm_.Status()) {
    if (geteuid() != 0 && geteuid() != status_.user) {
      Fail(fmt::format("it belongs to user {}; run this as that user or as root", status_.user));
    }
    File::Open(jvm_.ProcPath("root"), O_PATH);  // Or ours would stand in for it.
    temporary_folder_ = jvm_.files().Locate("/tmp", O_DIRECTORY);
    if (!temporary_folder_)
      FailForHazard("it has no /tmp, where a JVM keeps its attach socket; mount one");
  }

  void Load(const std::string& library, std::string options) {
    if (const auto reason = FindEarlierAgentInJvm(jvm_.pid())) FailForHazard(*reason);
    RefuseOtherLibc();
    const SandboxCheck sandbox = RefuseIfSandboxed();
    options.insert(0, sandbox.options);
    if (sandbox.needs_trial) options.insert(0, sandbox::kTrialRequest);
    if (std::max(library.size(), options.size()) > kLongestArgument) {
      Fail(fmt::format("a JVM takes at most {} bytes of library path or settings; shorten them",
                       kLongestArgument));
    }
    const std::string request =
        fmt::format("1{0}load{0}{1}{0}true{0}{2}{0}", '\0', library, options);
    std::string reply;
    Await([&] {
      reply = Exchange(Open(), request);
      return reply.find("live phase") == std::string::npos;
    });
    CheckReply(reply);
  }

  void Check() const {
    RefuseOpenJ9(jvm_.Kind());
    RefuseOtherLibc();
    if (jvm_.AttachIsDisabled()) FailForOption("-XX:+DisableAttachMechanism");
    if (jvm_.HasOption("-EnableDynamicAgentLoading", "+EnableDynamicAgentLoading")) {
      RefuseWithoutAgents();
    }
    RefuseIfSandboxed();
    if (!Connect()) RefuseIfSocketIsLost();
    const ActingAs owner(status_);
    if (!MayAccess(temporary_folder_, W_OK)) {
      FailForTemporaryFolder();
    }
  }

  std::string Run(const std::string& command) {
    if (command.size() > kLongestArgument) {
      Fail(fmt::format("a JVM takes commands of at most {} bytes; use a shorter path",
                       kLongestArgument));
    }
    const std::string reply =
        Exchange(Open(), fmt::format("1{0}jcmd{0}{1}{0}{0}{0}", '\0', command));
    return reply.substr(reply.find('\n') + 1);
  }

 private:
  [[noreturn]] void Fail(const std::string& reason) const {
    throw Error(fmt::format("cannot attach to process {}: {}", jvm_.pid(), reason));
  }

  [[noreturn]] void FailForOption(std::string_view option) const {
    FailForHazard(fmt::format(
        "it runs with {}; start it without that option, or under `tailfin run`", option));
  }

  [[noreturn]] void FailForTemporaryFolder() const {
    FailForHazard(
        fmt::format("a JVM needs its /tmp for attaching, and that {}; mend that, or start it with "
                    "the agent, which needs no folder",
                    errno == EROFS ? "is mounted read-only"
                                   : "takes no file: " + std::generic_category().message(errno)));
  }

  void RefuseOpenJ9(JvmKind kind) const {
    if (kind == JvmKind::kOpenJ9) FailForHazard("it is an OpenJ9 VM, and the agent needs HotSpot");
  }

  // The JVM would print that it has failed to load the agent.
  void RefuseOtherLibc() const {
    if (jvm_.HasMusl()) FailForHazard("it uses musl, and the agent needs glibc");
  }

  [[noreturn]] void RefuseWithoutAgents() const {
    throw AgentsDisabled(
        fmt::format("cannot attach to process {}: it runs with -XX:-EnableDynamicAgentLoading; add "
                    "--jdk-events for the JVM's own events, or start it under `tailfin run`",
                    jvm_.pid()));
  }

  [[noreturn]] void FailForHazard(const std::string& hazard) const {
    throw NoSafePoint(fmt::format("cannot attach to process {}: {}", jvm_.pid(), hazard));
  }

  SandboxCheck RefuseIfSandboxed() const {
    SandboxCheck check = CheckSandbox(jvm_.pid());
    if (check.hazard) FailForHazard(*check.hazard);
    return check;
  }

  void Refresh() {
    status_ = jvm_.Status();
    if (status_.stopped) {
      Fail(fmt::format("it is stopped; continue it with `kill -CONT {}` first", jvm_.pid()));
    }
  }

  // A killed JVM of another user may have had the same pid. In /tmp only root can remove its
  // socket, and until then this JVM can make none.
  void RemoveSocketOfAnotherUser() const {
    const std::string name = fmt::format(".java_pid{}", status_.inner_pid);
    const Descriptor file(
        openat(temporary_folder_.get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct stat facts {};
    if (fstat(file.get(), &facts) != 0 || !S_ISSOCK(facts.st_mode) || facts.st_uid == status_.user)
      return;
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    fmt::format_to_n(address.sun_path, sizeof address.sun_path - 1, "/proc/self/fd/{}", file.get());
    const Descriptor link(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (connect(link.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0) return;
    if (errno == ECONNREFUSED && unlinkat(temporary_folder_.get(), name.c_str(), 0) == 0) return;
    Fail(fmt::format(
        "a JVM of user {} has left /tmp/{} in its way; attach as root, or remove that file",
        facts.st_uid, name));
  }

  // Nothing unless this very process listens: a killed JVM leaves its socket behind.
  Descriptor Connect() const {
    RemoveSocketOfAnotherUser();
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    fmt::format_to_n(address.sun_path, sizeof address.sun_path - 1, "/proc/self/fd/{}/.java_pid{}",
                     temporary_folder_.get(), status_.inner_pid);
    const ActingAs owner(status_);
    Descriptor link(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const timeval timeout{.tv_sec = kPatience.count(), .tv_usec = 0};
    setsockopt(link.get(), SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(link.get(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    if (connect(link.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
      if (errno == ENOENT || errno == ECONNREFUSED) return {};
      throw SystemError(fmt::format("cannot connect to /tmp/.java_pid{} of process {}",
                                    status_.inner_pid, jvm_.pid()),
                        errno);
    }
    ucred peer{};
    socklen_t size = sizeof peer;
    getsockopt(link.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
    if (peer.pid != jvm_.pid()) {
      Fail(fmt::format("another process listens on its /tmp/.java_pid{}; remove that file",
                       status_.inner_pid));
    }
    return link;
  }

  Descriptor Open() {
    // Of two commands at once, the second would send its signal to a JVM that already listens.
    const File turn = File::Open(jvm_.ProcPath(""), O_RDONLY | O_DIRECTORY);
    if (!Await([&] { return flock(turn.fd(), LOCK_EX | LOCK_NB) == 0; })) {
      Fail("another command is attaching to it; try again when that has ended");
    }
    Descriptor link;
    const bool started = Await([&] {
      Refresh();
      if ((link = Connect())) return true;
      const JvmKind kind = jvm_.Kind();
      RefuseOpenJ9(kind);
      return kind == JvmKind::kHotSpot && jvm_.HasStarted();
    });
    if (link) return link;
    if (jvm_.AttachIsDisabled()) FailForOption("-XX:+DisableAttachMechanism");
    Refresh();
    if (status_.catches_quit && started && !ReducesSignals()) {
      RefuseIfSocketIsLost();
      return StartListener();
    }
    // Such a JVM listens from the start, unasked.
    if (started && Await([&] { return Refresh(), bool(link = Connect()); })) return link;
    if (started || ReducesSignals()) FailForOption("-Xrs, and its attach socket has been deleted");
    Fail("no HotSpot JVM has finished starting in it; try again later");
  }

  // It would take the signal as a call for a thread dump.
  void RefuseIfSocketIsLost() const {
    if (!jvm_.IsJdk8() || !jvm_.HoldsAttachSocket()) return;
    FailForHazard(
        fmt::format("its /tmp/.java_pid{} has been deleted, and JDK 8 makes no other; restart it",
                    status_.inner_pid));
  }

  bool ReducesSignals() const {
    return jvm_.HasOption("-Xrs ", "-ReduceSignalUsage") ||
           jvm_.HasOption("+ReduceSignalUsage", "-ReduceSignalUsage");
  }

  Descriptor StartListener() {
    RefuseIfSandboxed();
    // The trigger must stay until the JVM has looked for it, and no longer.
    const Uninterrupted uninterrupted;
    const std::string trigger = ".attach_pid" + status_.inner_pid;
    CreateTrigger(trigger);
    Descriptor link;
    try {
      if (kill(jvm_.pid(), SIGQUIT) != 0) {
        throw SystemError(fmt::format("cannot signal process {}", jvm_.pid()), errno);
      }
      Await([&] { return status_ = jvm_.Status(), bool(link = Connect()); });
    } catch (const Error&) {
      unlinkat(temporary_folder_.get(), trigger.c_str(), 0);
      throw;
    }
    // A JVM that was stopped just now will need the trigger when it continues.
    if (!link) Refresh();
    unlinkat(temporary_folder_.get(), trigger.c_str(), 0);
    if (!link) Fail("it did not open its attach socket; check that it is not frozen or hung");
    return link;
  }

  void CreateTrigger(const std::string& name) const {
    const ActingAs owner(status_);
    // The JVM ignores a trigger that another user has left.
    unlinkat(temporary_folder_.get(), name.c_str(), 0);
    if (!Descriptor(openat(temporary_folder_.get(), name.c_str(),
                           O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600))) {
      FailForTemporaryFolder();
    }
  }

  std::string Exchange(const Descriptor& link, const std::string& request) const {
    if (send(link.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0) return {};
    std::string reply;
    std::array<char, 4096> piece{};
    while (reply.size() < piece.size()) {
      const ssize_t size = TEMP_FAILURE_RETRY(read(link.get(), piece.data(), piece.size()));
      if (size < 0 && errno == EAGAIN) Fail("it does not answer; check that it is not hung");
      if (size <= 0) break;
      reply.append(piece.data(), size);
    }
    return reply;
  }

  // The first line is the command's status and the second the agent's, bare on JDK 8.
  void CheckReply(const std::string& reply) const {
    if (reply.starts_with("0\nreturn code: 0\n") || reply.starts_with("0\n0\n")) return;
    if (reply.find("EnableDynamicAgentLoading") != std::string::npos) RefuseWithoutAgents();
    if (reply.empty()) {
      jvm_.Status();
      Fail("it closed the connection; run this with its user and group, or as root");
    }
    if (reply.starts_with("0\nreturn code: -1\n") || reply.starts_with("0\n-1\n")) {
      Fail(std::string(kAgentDidNotStart) +
           "; check that the process has memory to spare, and is not "
           "recorded by another daemon or with another --buffer");
    }
    const long code = strtol(&reply[reply.find_last_of(" \n", reply.size() - 2) + 1], nullptr, 10);
    if (reply.starts_with("0\n") && code >= sandbox::kTrialRefusal + sandbox::kTrialImpossible) {
      FailForHazard(DescribePunishment(static_cast<int>(code - sandbox::kTrialRefusal)));
    }
    std::string detail = reply.substr(reply.find('\n') + 1);
    std::replace_if(
        detail.begin(), detail.end(), [](unsigned char c) { return c < ' '; }, ' ');
    detail.erase(detail.find_last_not_of(' ') + 1);
    FailForHazard(
        fmt::format("it did not load the agent ({}); check that user {} can read the library",
                    detail.empty() ? "no reason given" : detail, status_.user));
  }

  JvmProcess jvm_;
  JvmStatus status_;
  Descriptor temporary_folder_;
};

}  // namespace

bool IsJvm(pid_t pid) { return JvmProcess(pid).Kind() != JvmKind::kNone; }

std::optional<std::string> FindEarlierAgentInJvm(pid_t pid) {
  // Reading every module takes a while, and few JVMs have any agent.
  const bool has_agent =
      std::ranges::any_of(symbols::ReadMappings(pid), [](const symbols::Mapping& mapping) {
        return mapping.path.find("/libtailfin") != std::string::npos;
      });
  return has_agent ? NativeProcess(pid).FindEarlierAgent() : std::nullopt;
}

void LoadIntoJvm(pid_t pid, const std::string& library_path, const std::string& options) {
  Attachment(pid).Load(library_path, options);
}

void CheckJvm(pid_t pid) { Attachment(pid).Check(); }

std::string RunJvmCommand(pid_t pid, const std::string& command) {
  return Attachment(pid).Run(command);
}

}  // namespace tailfin::attach
