#include "daemon/control/registry.hpp"

#include <fmt/core.h>
#include <sys/random.h>
#include <sys/utsname.h>

#include "daemon/log.hpp"
#include "format/base/error.hpp"
#include "format/base/procfs.hpp"

namespace tailfin::daemon {
namespace {

constexpr size_t kMaxLiveStreams = 4096;

std::string HostName() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

uint64_t RandomId() {
  uint64_t id = 0;
  while (id == 0) {
    if (getrandom(&id, sizeof id, 0) < 0) throw SystemError("cannot get a random number", errno);
  }
  return id;
}

// Identity comes from the kernel, never from the agent.
pid_t PeerPid(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  if (peer.pid == 0) throw Error("it is in a pid namespace that the daemon cannot see");
  return peer.pid;
}

// From Linux 6.5 the socket has one, even for a process that has been reaped.
Descriptor PeerPidfd(const Descriptor& socket, pid_t pid) {
  constexpr int kPeerPidfd = 77;
  int pidfd = -1;
  socklen_t size = sizeof pidfd;
  if (getsockopt(socket.get(), SOL_SOCKET, kPeerPidfd, &pidfd, &size) == 0)
    return Descriptor(pidfd);
  return OpenPidfd(pid);
}

}  // namespace

Registry::Registry(EventLoop& loop, Repository& repository, Descriptor listener, bool is_private)
    : loop_(loop),
      repository_(repository),
      is_private_(is_private),
      boot_(wire::Trim(ReadWholeFile("/proc/sys/kernel/random/boot_id").value_or(""))),
      listener_(std::move(listener)),
      listener_watch_(loop.Watch(listener_.get(), [this] { CatchUp(); })) {
  for (const StoredStream& stream : repository.List()) {
    if (stream.ended != 0) continue;
    try {
      Resume(stream);
    } catch (const Error& error) {
      LogWarning(
          fmt::format("cannot resume process {}: {}", stream.identity.process.pid, error.what()));
    }
  }
}

// Through /proc, so that it works for a process that is stopped.
void Registry::Resume(const StoredStream& stream) {
  const auto pid = static_cast<pid_t>(stream.identity.process.pid);
  Descriptor pidfd = OpenPidfd(pid);
  const auto stat = ProcessStat::Read(pid);
  const bool lives = pidfd && !IsReadable(pidfd) && stat && stream.identity.boot == boot_ &&
                     stat->start_time() == stream.identity.process_start;
  if (lives && !stream.identity.is_outside) {
    const Descriptor file = ReopenSharedMemory(pid);
    auto memory = file ? std::make_shared<const SharedMemory>(file) : nullptr;
    if (memory && memory->header().stream == stream.identity.process.stream) {
      Open(stream, std::move(pidfd), std::move(memory));
      return;
    }
    // Where /proc is closed to us, the agent brings its memory when it next connects.
    loop_.After(10 * model::kSecond, [this, id = stream.identity.process.stream] {
      const auto stored = repository_.Find(id);
      if (stored && stored->ended == 0 && !FindByStream(id)) MarkGap(*stored);
    });
    return;
  }
  MarkGap(stream);
}

void Registry::MarkGap(const StoredStream& stream) {
  // Events reach the disk within a second, so this is where the ones that did not would begin.
  const model::Nanos from = stream.LastEvent();
  const model::Nanos to = std::max(from, std::min(from + model::kSecond, model::Now()));
  try {
    OpenChunk chunk(repository_, stream.identity.process);
    chunk.AddLoss({{from, to},
                   stream.identity.is_outside ? "the daemon ended"
                                              : "the process ended while no daemon ran"});
    chunk.Seal();
  } catch (const Error& error) {
    LogWarning(error.what());
  }
  repository_.EndStream(stream.identity.process.stream, to);
}

void Registry::CatchUp() {
  for (int fd = 0;
       (fd = accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;) {
    const uint64_t caller = ++last_caller_;
    callers_[caller] = {Descriptor(fd), loop_.Watch(fd, [this, caller] { Listen(caller); })};
  }
  if (errno == EMFILE || errno == ENFILE) {
    listener_watch_.reset();
    loop_.After(model::kSecond, [this] {
      if (!listener_watch_) listener_watch_ = loop_.Watch(listener_.get(), [this] { CatchUp(); });
    });
  }
  for (auto next = callers_.begin(); next != callers_.end();) Listen(next++->first);
}

void Registry::ListenOn(Descriptor listener) {
  CatchUp();
  listener_watch_.reset();
  listener_ = std::move(listener);
  listener_watch_ = loop_.Watch(listener_.get(), [this] { CatchUp(); });
}

void Registry::Listen(uint64_t caller) {
  const wire::Message message = wire::ReceiveMessage(callers_.at(caller).socket.get());
  const Descriptor memory_file(message.descriptor);
  if (message.text.empty() && !message.hung_up) return;
  callers_.at(caller).watch.reset();
  Descriptor socket = std::move(callers_.extract(caller).mapped().socket);
  const auto [word, argument] = wire::SplitAt(' ', message.text);
  try {
    if (word == "error") throw Error(std::string(argument.substr(0, 200)));
    if (word == "hello") Admit(std::move(socket), memory_file, argument);
  } catch (const std::exception& error) {
    LogWarning(fmt::format("a process is not recorded: {}", error.what()));
  }
}

void Registry::Admit(Descriptor socket, const Descriptor& memory_file, std::string_view status) {
  const pid_t pid = PeerPid(socket);
  auto memory = std::make_shared<const SharedMemory>(memory_file);
  if (const auto known = FindByPid(pid)) {
    if (known->memory() != nullptr && known->memory()->inode() == memory->inode()) {
      return known->Connect(std::move(socket), status);
    }
    known->End(Moment::kReplaced);
  }
  std::optional<StoredStream> stream = repository_.Find(memory->header().stream);
  if (!stream || stream->identity.process.pid != static_cast<uint32_t>(pid) ||
      FindByStream(stream->identity.process.stream)) {
    stream = AddStream(pid, memory->ProcessName(), false);
    memory->header().stream = stream->identity.process.stream;
  }
  Descriptor pidfd = PeerPidfd(socket, pid);
  Open(*stream, std::move(pidfd), std::move(memory))->Connect(std::move(socket), status);
}

std::shared_ptr<LiveStream> Registry::Observe(pid_t pid) {
  Descriptor pidfd = OpenPidfd(pid);
  const auto stat = ProcessStat::Read(pid);
  if (!pidfd || !stat) throw Error(fmt::format("process {} has ended", pid));
  return Open(AddStream(pid, stat->name(), true), std::move(pidfd), nullptr);
}

StoredStream Registry::AddStream(pid_t pid, const std::string& name, bool is_outside) {
  if (streams_.size() >= kMaxLiveStreams) throw Error("the daemon records 4,096 processes already");
  StreamIdentity identity{{static_cast<uint32_t>(pid), name, HostName(), RandomId()},
                          boot_,
                          0,
                          model::Now(),
                          is_outside};
  if (const auto stat = ProcessStat::Read(pid)) {
    identity.process_start = stat->start_time();
  } else {
    // It has gone already. No pid comes round again within a second, so a stream that recent was an
    // earlier program of the same process.
    const std::vector<StoredStream> earlier = repository_.List(pid);
    const bool continues =
        !earlier.empty() &&
        (earlier.back().ended == 0 || identity.began - earlier.back().ended < model::kSecond);
    identity.process_start = continues ? earlier.back().identity.process_start : identity.began;
  }
  repository_.AddStream(identity);
  return repository_.Find(identity.process.stream).value();
}

std::shared_ptr<LiveStream> Registry::Open(const StoredStream& stream, Descriptor pidfd,
                                           std::shared_ptr<const SharedMemory> memory) {
  const uint64_t id = stream.identity.process.stream;
  repository_.ReopenStream(id);
  auto live = std::make_shared<LiveStream>(loop_, repository_, stream, std::move(pidfd),
                                           std::move(memory), !is_private_);
  live->Start([this, id] { streams_.erase(id); });
  return streams_[id] = std::move(live);
}

std::shared_ptr<LiveStream> Registry::FindByStream(uint64_t id) const {
  const auto found = streams_.find(id);
  return found == streams_.end() ? nullptr : found->second;
}

std::shared_ptr<LiveStream> Registry::FindByPid(pid_t pid) const {
  for (const auto& [id, stream] : streams_) {
    if (stream->pid() == pid && !stream->is_ending()) return stream;
  }
  return nullptr;
}

}  // namespace tailfin::daemon
