#include "tools/cli/daemon_client.hpp"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "common/base/error.hpp"
#include "common/process/procfs.hpp"
#include "common/settings/units.hpp"
#include "format/wire/link.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kPatienceMilliseconds = 120'000;

// Gives what the daemon said before it was ready or gave up.
std::string SpawnDaemon(std::vector<std::string> words) {
  words.insert(words.begin(), {InstalledPath("bin/tailfind"), "--background"});
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  // Under `tailfin run`, a daemon would otherwise be recorded too.
  std::vector<char*> environment;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("LD_PRELOAD=")) environment.push_back(*variable);
  }
  environment.push_back(nullptr);

  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw SystemError("cannot start the daemon", errno);
  const Descriptor reading(ends[0]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, arguments[0], &actions, &attributes, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) throw SystemError("cannot start " + words[0], error);

  std::string said;
  char buffer[1024];
  for (ssize_t size = 0; (size = read(reading.get(), buffer, sizeof buffer)) > 0;)
    said.append(buffer, size);
  return std::string(Trim(said));
}

}  // namespace

std::string InstalledPath(const std::string& relative) {
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path() / relative;
}

std::string Home() {
  const std::string home = wire::DefaultHome();
  if (home.empty()) throw Error("neither HOME nor TAILFIN_HOME is set; set one");
  return fs::absolute(home);
}

DaemonClient::DaemonClient(Descriptor socket, std::string home)
    : socket_(std::move(socket)), home_(std::move(home)) {
  ucred peer{};
  socklen_t size = sizeof peer;
  getsockopt(socket_.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  daemon_pid_ = peer.pid;
  daemon_user_ = peer.uid;
}

std::optional<DaemonClient> DaemonClient::Connect() {
  if (wire::IsHomeChosen()) return ConnectTo(Home());
  // A service account has no home, and one reached by `su` may have somebody else's.
  const std::string own = wire::DefaultHome();
  auto client = access(own.c_str(), X_OK) == 0 ? ConnectTo(Home()) : std::nullopt;
  return client ? std::move(client) : ConnectTo(wire::kSystemHome);
}

std::optional<DaemonClient> DaemonClient::ConnectTo(const std::string& home) {
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (wire::UseSocketIn(home, wire::kControlSocket, socket.get(), connect)) {
    return DaemonClient(std::move(socket), home);
  }
  if (errno == ENOENT || errno == ECONNREFUSED) return std::nullopt;
  throw SystemError("cannot reach the daemon in " + home, errno);
}

DaemonClient DaemonClient::ConnectOrStart() {
  if (auto client = Connect()) return std::move(*client);
  DaemonClient own = StartOwn({"--resume"});
  if (!wire::IsHomeChosen() && access(wire::kSystemHome, F_OK) == 0) {
    Tell(
        "the host-wide daemon is not running, so one of your own now does; `tailfin daemon stop` "
        "ends it");
  }
  return own;
}

DaemonClient DaemonClient::StartOwn(const std::vector<std::string>& flags) {
  std::string said;
  // The folder is locked, with nobody listening, while another daemon starts or ends.
  for (int tries = 0; tries < 100; ++tries) {
    if (auto client = ConnectTo(Home())) return std::move(*client);
    if (tries > 0 && said.find("already") == std::string::npos) break;
    if (tries > 0) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    said = SpawnDaemon(flags);
  }
  throw Error(fmt::format("the daemon did not start: {}",
                          said.empty() ? "see daemon.log in " + Home() : said));
}

DaemonClient DaemonClient::StartPrivate(const std::vector<std::string>& flags) {
  const char* const temporary = getenv("TMPDIR");
  std::string home = fs::absolute(temporary != nullptr && *temporary != '\0' ? temporary : "/tmp") /
                     "tailfin-XXXXXX";
  if (mkdtemp(home.data()) == nullptr) {
    throw SystemError(fmt::format("cannot make {} (TMPDIR chooses the place)", home), errno);
  }
  std::vector<std::string> words = {"--private", home};
  words.insert(words.end(), flags.begin(), flags.end());
  const std::string said = SpawnDaemon(words);
  if (auto client = ConnectTo(home)) return std::move(*client);
  fs::remove_all(home);
  throw Error("the daemon did not start: " + said);
}

control::Reply DaemonClient::Call(control::Request request) {
  // A command such as `run` lasts for days, and the daemon may have been restarted meanwhile.
  if (char byte = 0; recv(socket_.get(), &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 0) {
    std::optional<DaemonClient> next = ConnectTo(home_);
    if (next && next->daemon_user_ == daemon_user_) *this = std::move(*next);
  }
  request.set_version(control::VERSION_CURRENT);
  auto size = static_cast<uint32_t>(request.ByteSizeLong());
  const std::string bytes =
      std::string(reinterpret_cast<const char*>(&size), sizeof size) + request.SerializeAsString();
  enclosure_ = Descriptor();
  send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);  // Receive reports a failure.
  Receive(sizeof size).copy(reinterpret_cast<char*>(&size), sizeof size);
  control::Reply reply;
  if (!reply.ParseFromString(Receive(size))) throw Error("the daemon's reply does not parse");
  for (const std::string& notice : reply.notices()) Tell(notice);
  if (!reply.error().empty()) throw Error(reply.error());
  return reply;
}

std::string DaemonClient::Receive(size_t size) {
  std::string bytes;
  while (bytes.size() < size) {
    constexpr int kStep = 1000;
    for (int waited = kStep; !IsReadable(socket_, kStep); waited += kStep) {
      const auto stat = ProcessStat::Read(daemon_pid_);
      if (stat && stat->IsStopped()) {
        throw Error(
            fmt::format("the daemon is stopped; continue it with `kill -CONT {}`", daemon_pid_));
      }
      if (waited >= kPatienceMilliseconds) {
        throw Error(
            fmt::format("the daemon does not answer; end it with `kill -KILL {}` and try "
                        "again, which loses no event",
                        daemon_pid_));
      }
    }
    const wire::Message part =
        wire::ReceiveMessage(socket_.get(), std::min<size_t>(size - bytes.size(), 256 << 10));
    if (part.descriptor >= 0) enclosure_ = Descriptor(part.descriptor);
    if (part.hung_up) {
      throw Error(fmt::format(
          "the daemon hung up; see {}, and try again",
          home_ == wire::kSystemHome ? "`journalctl -u tailfind`" : "daemon.log in " + home_));
    }
    bytes += part.text;
  }
  return bytes;
}

control::Status DaemonClient::Status() {
  control::Request request;
  request.mutable_status();
  return Call(request).status();
}

control::Reply DaemonClient::List(pid_t pid) {
  control::Request request;
  request.mutable_list()->set_pid(pid);
  return Call(request);
}

control::Reply DaemonClient::Flush(pid_t pid, bool finish) {
  control::Request request;
  request.mutable_flush()->set_pid(pid);
  request.mutable_flush()->set_finish(finish);
  return Call(request);
}

control::Reply DaemonClient::FlushWithThreads(pid_t pid, bool finds_holders) {
  control::Request request;
  request.mutable_flush()->set_pid(pid);
  request.mutable_flush()->set_dump_threads(true);
  request.mutable_flush()->set_find_holders(finds_holders);
  return Call(request);
}

void DaemonClient::Configure(pid_t pid, control::Configure::Action action,
                             const std::string& options) {
  control::Request request;
  request.mutable_configure()->set_pid(pid);
  request.mutable_configure()->set_action(action);
  request.mutable_configure()->set_options(options);
  Call(request);
}

// The files are private to the daemon's user.
std::optional<File> DaemonClient::OpenChunk(const control::Chunk& chunk) {
  if (geteuid() != daemon_user_ && geteuid() != 0) {
    control::Request request;
    request.set_open_chunk(chunk.path());
    Call(request);
    return enclosure_ ? std::optional(File(std::move(enclosure_), chunk.path())) : std::nullopt;
  }
  try {
    return File::Open(chunk.path());
  } catch (const SystemError& error) {
    if (error.code() != ENOENT) throw;
    return std::nullopt;
  }
}

void DaemonClient::Stop() {
  const Descriptor pidfd = OpenPidfd(daemon_pid_);
  control::Request request;
  request.mutable_stop();
  Call(request);
  if (pidfd && !IsReadable(pidfd, kPatienceMilliseconds)) {
    throw Error(fmt::format("the daemon does not stop; end it with `kill -KILL {}`", daemon_pid_));
  }
  waitpid(daemon_pid_, nullptr, WNOHANG);
}

}  // namespace tailfin::cli
