#include "daemon/control/registry.hpp"

#include <fmt/core.h>
#include <sys/random.h>
#include <sys/utsname.h>

#include "daemon/containers/cgroup.hpp"
#include "daemon/log.hpp"
#include "format/base/error.hpp"
#include "format/base/process_owner.hpp"
#include "format/base/procfs.hpp"
#include "format/base/text.hpp"

namespace tailfin::daemon {
namespace {

constexpr size_t kMaxLiveStreams = 4096;
constexpr const char* kNotRecorded = "a process is not recorded";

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

// Closed if the peer has been reaped. Before Linux 6.5 only its pid can tell.
Descriptor PeerPidfd(const Descriptor& socket, pid_t pid) {
  constexpr int kPeerPidfd = 77;
  int pidfd = -1;
  socklen_t size = sizeof pidfd;
  if (getsockopt(socket.get(), SOL_SOCKET, kPeerPidfd, &pidfd, &size) == 0)
    return Descriptor(pidfd);
  return errno == ENOPROTOOPT ? OpenPidfd(pid) : Descriptor();
}

// A socket can outlive the process that connected it, whose pid then names a stranger.
void CheckPid(const Peer& peer, const Descriptor& pidfd) {
  if (peer.pid == 0) throw Error("it is in a pid namespace that the daemon cannot see");
  if (!pidfd || IsReadable(pidfd)) {
    const auto stat = ProcessStat::Read(peer.pid);
    if (stat && stat->state() != 'Z' && stat->state() != 'X') {
      throw Error("it has ended, and another process has its id");
    }
  } else if (IsGuest(peer.owner) && tailfin::OwnerOf(peer.pid).value_or(peer.owner) != peer.owner &&
             !IsReadable(pidfd)) {
    throw Error("it has become another user's");
  }
}

}  // namespace

Registry::Registry(EventLoop& loop, Repository& repository, Doorkeeper& doorkeeper,
                   Descriptor listener, bool is_private)
    : loop_(loop),
      repository_(repository),
      doorkeeper_(doorkeeper),
      is_private_(is_private),
      boot_(wire::Trim(ReadWholeFile("/proc/sys/kernel/random/boot_id").value_or(""))),
      listener_(std::move(listener)),
      listener_watch_(loop.Watch(listener_.get(), [this] { CatchUp(); })) {
  for (const StoredStream& stream : repository.List()) {
    if (stream.ended != 0) continue;
    try {
      Resume(stream);
    } catch (const Error& error) {
      LogWarning("a process is not resumed",
                 {{"pid", stream.identity.process.pid}, {"cause", error.what()}});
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
  const bool goes_on = lives && stream.is_sampled;
  MarkGap(stream, goes_on);
  if (!goes_on) return;
  Observe(pid, stream.identity.owner)
      ->Ask("resume " + stream.settings, [pid](const LiveStream::Answer& answer) {
        if (!answer.error.empty())
          LogWarning("a process is not resumed", {{"pid", pid}, {"cause", answer.error}});
      });
}

void Registry::MarkGap(const StoredStream& stream, bool lasts_until_now) {
  // Events reach the disk within a second, so this is where the ones that did not would begin.
  const model::Nanos from = stream.LastEvent();
  const model::Nanos end = lasts_until_now ? INT64_MAX : from + model::kSecond;
  const model::Nanos to = std::max(from, std::min(end, model::Now()));
  try {
    OpenChunk chunk(repository_, stream.identity.process);
    chunk.AddLoss({{from, to},
                   stream.identity.is_outside ? "the daemon ended"
                                              : "the process ended while no daemon ran"});
    chunk.Seal();
  } catch (const Error& error) {
    LogWarning("a gap is not recorded",
               {{"pid", stream.identity.process.pid}, {"cause", error.what()}});
  }
  repository_.EndStream(stream.identity.process.stream, to);
}

void Registry::CatchUp() {
  // No more than can have been waiting, so that a flood of callers cannot hold the thread.
  errno = 0;
  for (int count = 0; count <= SOMAXCONN; ++count) {
    Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) break;
    Greet(std::move(socket));
  }
  if (errno == EMFILE || errno == ENFILE) {
    listener_watch_.reset();
    loop_.After(model::kSecond, [this] {
      if (!listener_watch_) listener_watch_ = loop_.Watch(listener_.get(), [this] { CatchUp(); });
    });
  }
  for (Descriptor& socket : outposts_.Accept()) Greet(std::move(socket));
  for (auto next = callers_.begin(); next != callers_.end();) Listen(next++->first);
}

void Registry::ListenOn(Descriptor listener) {
  CatchUp();
  listener_watch_.reset();
  listener_ = std::move(listener);
  listener_watch_ = loop_.Watch(listener_.get(), [this] { CatchUp(); });
}

void Registry::Greet(Descriptor socket) {
  const Peer peer = Peer::Of(socket.get());
  try {
    if (doorkeeper_.Debt(peer.owner) > 0) throw Error("its user starts too many a second");
    Doorkeeper::Ticket ticket = doorkeeper_.Enter(peer.owner, Doorkeeper::Door::kAgents);
    const uint64_t caller = ++last_caller_;
    auto watch = loop_.Watch(socket.get(), [this, caller] { Listen(caller); });
    callers_[caller] = {std::move(socket), peer, std::move(ticket), std::move(watch)};
    // Only one who says nothing should count against the limit. Two programs of a process say
    // hello in order, and the first may have connected a moment ago.
    for (auto next = callers_.begin(); next != callers_.end();) {
      const auto& [number, waiting] = *next++;
      if (waiting.peer.pid == peer.pid) Listen(uint64_t{number});
    }
  } catch (const Error& error) {
    doorkeeper_.NoteRefusal(peer, kNotRecorded, error.what());
  }
}

void Registry::Listen(uint64_t caller) {
  const wire::Message message = wire::ReceiveMessage(callers_.at(caller).socket.get());
  const Descriptor memory_file(message.descriptor);
  if (message.text.empty() && !message.hung_up) return;
  callers_.at(caller).watch.reset();
  Caller heard = std::move(callers_.extract(caller).mapped());
  const Doorkeeper::Meter meter = doorkeeper_.Charge(heard.peer.owner);
  const auto [word, argument] = wire::SplitAt(' ', message.text);
  try {
    if (word == "error") throw Error(std::string(argument.substr(0, 200)));
    if (word == "hello") Admit(std::move(heard.socket), heard.peer, memory_file, argument);
  } catch (const std::exception& error) {
    doorkeeper_.NoteRefusal(heard.peer, kNotRecorded, error.what());
  }
}

// Identity comes from the kernel, never from the agent.
void Registry::Admit(Descriptor socket, const Peer& peer, const Descriptor& memory_file,
                     std::string_view status) {
  Descriptor pidfd = PeerPidfd(socket, peer.pid);
  CheckPid(peer, pidfd);
  auto memory = std::make_shared<const SharedMemory>(memory_file);
  if (const auto known = FindByPid(peer.pid)) {
    if (known->memory() != nullptr && known->memory()->inode() == memory->inode()) {
      return known->Connect(std::move(socket), status);
    }
    known->CatchUp();  // It may be an earlier process with this pid, which has ended.
    known->End(Moment::kReplaced);
  }
  CheckRoom(peer.owner, memory->layout().pool_size());
  std::optional<StoredStream> stream = repository_.Find(memory->header().stream);
  if (!stream || !Continues(*stream, peer)) {
    stream = AddStream(peer.pid, peer.owner, memory->ProcessName(), false);
    memory->header().stream = stream->identity.process.stream;
  }
  Open(*stream, std::move(pidfd), std::move(memory))->Connect(std::move(socket), status);
}

// Whether a stream that an agent names is that agent's own, from before this daemon began.
bool Registry::Continues(const StoredStream& stream, const Peer& peer) const {
  const StreamIdentity& identity = stream.identity;
  if (identity.process.pid != static_cast<uint32_t>(peer.pid) || identity.boot != boot_ ||
      FindByStream(identity.process.stream)) {
    return false;
  }
  const auto stat = ProcessStat::Read(peer.pid);
  return stat ? stat->start_time() == identity.process_start : identity.owner == peer.owner;
}

void Registry::CheckRoom(uid_t owner, size_t buffer_size) const {
  if (streams_.size() >= kMaxLiveStreams) throw Error("the daemon records 4,096 processes already");
  if (!IsGuest(owner)) return;
  size_t count = 0;
  for (const auto& [id, stream] : streams_) {
    if (stream->owner() != owner) continue;
    ++count;
    if (stream->memory() != nullptr) buffer_size += stream->memory()->layout().pool_size();
  }
  if (count >= kMaxLiveStreamsOfGuest || buffer_size > kMaxBufferBytesOfGuest) {
    throw Error(
        fmt::format("one user may record {} processes with {} of buffers; end some, or use "
                    "`tailfin daemon start`",
                    kMaxLiveStreamsOfGuest, FormatBytes(kMaxBufferBytesOfGuest)));
  }
}

// What root records of a process that its own user may not inspect stays root's.
std::shared_ptr<LiveStream> Registry::Observe(pid_t pid, uid_t caller) {
  Descriptor pidfd = OpenPidfd(pid);
  const auto stat = ProcessStat::Read(pid);
  if (!pidfd || !stat) throw Error(fmt::format("process {} has ended", pid));
  if (IsGuest(caller) && !MayInspect(caller, pid)) {
    throw Error(
        fmt::format("process {} is another user's, or keeps itself private; attach as root", pid));
  }
  const uid_t user = tailfin::OwnerOf(pid).value_or(caller);
  const uid_t owner = MayInspect(user, pid) ? user : caller;
  CheckRoom(owner, 0);
  return Open(AddStream(pid, owner, stat->name(), true), std::move(pidfd), nullptr);
}

StoredStream Registry::AddStream(pid_t pid, uid_t owner, const std::string& name, bool is_outside) {
  StreamIdentity identity{
      {static_cast<uint32_t>(pid), name, HostName(), RandomId(), FindContainerId(ReadCgroups(pid))},
      boot_,
      0,
      model::Now(),
      is_outside,
      owner};
  if (const auto stat = ProcessStat::Read(pid)) {
    identity.process_start = stat->start_time();
  } else {
    // It has gone already. No pid comes round again within a second, so a stream that recent was an
    // earlier program of the same process.
    const std::vector<StoredStream> earlier = repository_.List(pid, owner);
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
  outposts_.Follow(stream);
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
