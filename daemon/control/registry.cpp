#include "daemon/control/registry.hpp"

#include <fmt/core.h>
#include <malloc.h>
#include <sys/random.h>
#include <sys/utsname.h>

#include "common/base/error.hpp"
#include "common/base/text.hpp"
#include "common/process/cgroup.hpp"
#include "common/process/process_owner.hpp"
#include "common/process/procfs.hpp"
#include "common/process/program_name.hpp"
#include "daemon/control/agent_mappings.hpp"
#include "daemon/runtime/log.hpp"
#include "format/wire/clock.hpp"
#include "format/wire/link.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {
namespace {

constexpr size_t kMaxLiveStreams = 4096;
// So many wait for their last pass only if the disk has stalled, or if they all end at once.
constexpr size_t kMaxEndingStreams = 8192;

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
  if (!HasKernelPidfds()) return OpenPidfd(pid);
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

Registry::Registry(EventLoop& loop, Repository& repository, UserQuotas& quotas, RuleBook& rules,
                   Descriptor listener, Options options)
    : loop_(loop),
      repository_(repository),
      quotas_(quotas),
      rules_(rules),
      is_private_(options.is_private),
      systemd_(std::move(options.systemd)),
      last_daemon_ended_(options.last_daemon_ended),
      boot_(ReadBootId()),
      home_(std::move(options.home)),
      hub_(std::make_shared<Hub>([this] { loop_.Post([this] { ReviewProgramsSoon(); }); })),
      listener_(loop, quotas, std::move(listener),
                {[this](AgentListener::Greeting greeting) { QueueGreeting(std::move(greeting)); },
                 [this](model::Nanos since) { FindUnheardAgentsSoon(since); }}) {
  if (!is_private_ && !home_.empty() && !CanReopenMappings()) keeper_.emplace(home_);
  if (!is_private_ && !home_.empty())
    saved_counts_ = std::make_shared<SavedCounts>(home_ + "/cpu-counts");
  ResumeAll();
  loop_.Every(model::kSecond, [this] { PollStreams(); });
}

// An observer's job may hold on to the hub for longer.
Registry::~Registry() {
  // Each stream's destructor waits for its last pass, so all of them begin that first.
  for (const auto& [id, stream] : streams_) stream->recorder().Stop();
  streams_.clear();
  finished_.clear();
  hub_->Stop();
}

void Registry::TakeGreeting(AgentListener::Greeting greeting) {
  const wire::from_agent::Message message = wire::from_agent::Decode(greeting.message);
  if (const auto* refused = std::get_if<wire::from_agent::Refused>(&message)) {
    throw Error(std::string(refused->reason.substr(0, 200)));
  }
  const auto* const hello = std::get_if<wire::from_agent::Hello>(&message);
  const auto* const passive = std::get_if<wire::from_agent::PassiveHello>(&message);
  if (hello == nullptr && passive == nullptr) return;
  // Identity comes from the kernel, never from the agent.
  Descriptor pidfd = PeerPidfd(greeting.socket, greeting.peer.pid);
  CheckPid(greeting.peer, pidfd);
  if (passive != nullptr) {
    AdmitPassive(greeting.peer, std::move(pidfd), greeting.enclosure, *passive);
  } else if (IsOfOlderVersion(greeting.enclosure)) {
    AdmitOutdated(greeting, std::move(pidfd), hello->status);
  } else {
    Admit(greeting, std::move(pidfd), hello->status);
  }
}

void Registry::Admit(AgentListener::Greeting& greeting, Descriptor pidfd, std::string_view status) {
  const Peer& peer = greeting.peer;
  const Descriptor& memory_file = greeting.enclosure;
  auto memory = std::make_shared<const SharedMemory>(memory_file);
  const auto known = FindByPid(peer.pid);
  if (known && known->memory() != nullptr && known->memory()->inode() == memory->inode()) {
    known->Connect(std::move(greeting.socket), status);
    return on_change_(peer.pid);
  }

  wire::Header& header = memory->header();
  Observer::Subject subject{.rule = {peer.owner, Reach::kForks}};
  subject.program = FindProgramOfAgent(peer.pid, header.began, memory->inode());
  if (!subject.program)
    subject.program =
        MakeProgram(peer.pid, std::exchange(pidfd, {}), memory->ProcessName(), subject.rule);
  subject.program = TakeOver(subject.program);
  // What has been sampled from outside so far is dropped, since the agent has sampled it too.
  if (header.hazard == wire::Hazard::kNone) subject.program = hub_->Renew(subject.program);
  CheckRoom(peer.owner, memory->layout().pool_size());
  settings::Settings own;
  settings::ApplyOptions(SplitAt('\n', status).first, own);
  std::optional<StoredStream> stream = repository_.Find(header.stream);
  const bool is_new = !stream || !Continues(*stream, peer);
  if (is_new) {
    stream = AddStream(*subject.program, peer.owner, memory->ProcessName(), false, &own);
    header.stream = stream->identity.process.stream;
  }
  subject.has_timers = own.cpu_interval != 0;
  subject.pidfd = std::make_shared<Descriptor>(std::move(pidfd));
  subject.memory = std::move(memory);
  const std::shared_ptr<LiveStream> live = Open(stream.value(), std::move(subject));
  systemd_.StoreBuffer(stream->identity.process.stream, memory_file);
  KeepWhenThreadless(*live, memory_file);
  live->Connect(std::move(greeting.socket), status);
  if (is_new && live->is_threadless() && !live->is_ending()) InheritSettings(*live);
}

// An agent without its thread never hears of `set`, so its forks begin with the first settings.
void Registry::InheritSettings(LiveStream& child) {
  const uint64_t id = child.memory()->header().parent_stream;
  const std::optional<StoredStream> parent = id != 0 ? repository_.Find(id) : std::nullopt;
  if (!parent || !MayUse(child.owner(), parent->identity.owner)) return;
  settings::Settings settings = child.settings();
  settings::ApplyOptions(parent->settings, settings);
  const std::shared_ptr<LiveStream> live = FindByStream(id);
  child.Begin(settings, live && live->is_detached());
}

// Nobody will read its buffer. Every version takes a request to detach, and then stops calling.
void Registry::AdmitOutdated(const AgentListener::Greeting& greeting, Descriptor pidfd,
                             std::string_view status) {
  const Peer& peer = greeting.peer;
  wire::SendMessage(greeting.socket.get(), Encode(wire::from_daemon::Detach{}));
  const auto stat = ProcessStat::Read(peer.pid);
  if (!stat) return;
  std::shared_ptr<LiveStream> stream = FindByPid(peer.pid);
  if (stream) stream->CheckProgram();
  if (!stream || stream->is_ending() || stream->memory() != nullptr) {
    const FollowRule rule{peer.owner, Reach::kForks};
    std::shared_ptr<Program> program = FindProgram(peer.pid);
    if (!program) program = MakeProgram(peer.pid, std::move(pidfd), stat->name(), rule);
    stream = OpenOutside(stat->name(), {.program = TakeOver(program), .rule = rule});
    settings::Settings settings;
    settings::ApplyOptions(SplitAt('\n', status).first, settings);
    stream->Begin(settings);
  }
  stream->NoteOutdatedAgent();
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
  if (streams_.size() - ending_count_ >= kMaxLiveStreams) {
    throw Error("the daemon records 4,096 processes already");
  }
  if (ending_count_ >= kMaxEndingStreams) throw Error(std::string(kDaemonWasBusy));
  if (!IsGuest(owner)) return;
  size_t count = 0;
  for (const auto& [id, stream] : streams_) {
    if (stream->owner() != owner) continue;
    if (!stream->is_ending()) ++count;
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
uid_t Registry::OwnerFor(pid_t pid, uid_t caller) {
  if (IsGuest(caller) && !MayInspect(caller, pid)) {
    throw Error(
        fmt::format("process {} is another user's, or keeps itself private; attach as root", pid));
  }
  const uid_t user = tailfin::OwnerOf(pid).value_or(caller);
  return MayInspect(user, pid) ? user : caller;
}

std::shared_ptr<Program> Registry::TakeRunningProgram(pid_t pid, const FollowRule& rule) {
  Descriptor pidfd = OpenPidfd(pid);
  const auto stat = ProcessStat::Read(pid);
  if (!pidfd || !stat) throw Error(fmt::format("process {} has ended", pid));
  const std::shared_ptr<Program> followed = FindProgram(pid);
  return TakeOver(followed ? followed : MakeProgram(pid, std::move(pidfd), stat->name(), rule));
}

std::shared_ptr<LiveStream> Registry::Observe(pid_t pid, uid_t caller) {
  const FollowRule rule{OwnerFor(pid, caller)};
  const std::shared_ptr<Program> program = TakeRunningProgram(pid, rule);
  return OpenOutside(program->birth().name,
                     {.program = program, .rule = rule, .is_asked_for = true});
}

void Registry::Adopt(pid_t pid, uid_t caller, const std::string& options) {
  if (const std::shared_ptr<LiveStream> known = FindByPid(pid)) {
    known->CheckProgram();
    // A full agent that has hung up may have gone with an exec.
    const bool has_gone = known->level() == wire::Level::kFull && !known->has_agent() &&
                          !MayMapMemory(pid, known->memory()->inode());
    if (!known->is_ending() && !has_gone) return;
  }
  const FollowRule rule{OwnerFor(pid, caller), Reach::kProcess, ParseSettings(options)};
  const std::shared_ptr<Program> program = TakeRunningProgram(pid, rule);
  // The time before it was noticed has no samples, unless an earlier stream has them.
  Observer::Subject subject{.program = program, .rule = rule};
  if (!FindRecentStream(pid)) subject.counts_from = 0;
  OpenOutside(program->birth().name, std::move(subject))->Begin(*rule.settings);
}

std::shared_ptr<LiveStream> Registry::RecordForRule(pid_t pid, const RuleBook::Choice& choice,
                                                    bool is_new) {
  const UserQuotas::Meter meter = quotas_.Charge(choice.owner);
  // A plain rule only goes on with what `attach PID` has begun, which is its user's.
  const FollowRule rule{
      .owner = choice.follows_children ? choice.owner : OwnerFor(pid, choice.owner),
      .reach = choice.follows_children ? Reach::kTree : Reach::kProcess,
      .settings = std::make_shared<const settings::Settings>(choice.settings),
      .is_standing = choice.follows_children};
  CheckRoom(rule.owner, 0);
  const std::shared_ptr<Program> program = TakeRunningProgram(pid, rule);
  Observer::Subject subject{.program = program, .rule = rule};
  // One that a rule has only come to fit later in its life has run for too long.
  if (const model::Nanos used = ReadCpuTime(pid).value_or(0); is_new && !FindRecentStream(pid))
    subject.counts_from = used < model::kSecond ? 0 : used;
  if (RuleBook::Member* const member = rules_.Find(pid)) member->is_by_rule = true;
  const std::shared_ptr<LiveStream> stream = OpenOutside(program->birth().name, std::move(subject));
  for (const std::string& notice : stream->Begin(choice.settings)) {
    if (!stream->is_ending()) rules_.NoteProblem(pid, stream->name(), notice);
  }
  return stream;
}

std::optional<Registry::RecentStream> Registry::FindRecentStream(pid_t pid) const {
  const auto found = recent_streams_.find(pid);
  if (found == recent_streams_.end()) return std::nullopt;
  const RecentStream& stream = found->second;
  if (stream.ended != 0 && wire::SteadyNow() - stream.ended >= model::kSecond) return std::nullopt;
  return stream;
}

void Registry::PollStreams() {
  recent_processes_.Forget();
  newly_ending_.clear();
  if (!admissions_.empty()) admissions_.TakeTurnSoon();
  ReturnMemoryAfterBurst();
  std::erase_if(recent_streams_, [&](const auto& entry) { return !FindRecentStream(entry.first); });
  for (const auto& [id, stream] : streams_) {
    try {
      stream->Poll();
    } catch (const std::exception& error) {
      LogWarning("a task failed", {{"pid", stream->pid()}, {"cause", error.what()}});
    }
  }
}

// Otherwise malloc would keep the most memory that the burst ever needed.
void Registry::ReturnMemoryAfterBurst() {
  constexpr size_t kSmallestBurst = 256;
  if (finished_since_trim_ < kSmallestBurst || !admissions_.empty()) return;
  if (ending_count_ + finished_.size() > kSmallestBurst / 8) return;
  finished_since_trim_ = 0;
  threads_.pool.Post([] { malloc_trim(0); });
}

// Once all of the stream is on disk.
void Registry::Forget(uint64_t id) {
  const std::shared_ptr<LiveStream> stream = std::move(streams_.extract(id).mapped());
  --ending_count_;
  ++finished_since_trim_;
  newly_ending_.erase(id);
  if (!admissions_.empty()) admissions_.TakeTurnSoon();
  // Its destructor waits for the job that has just called us. On a busy machine that takes a while.
  finished_[id] = stream;
  loop_.After(20 * model::kMillisecond, [this, id] { finished_.erase(id); });
  const auto [first, last] = streams_by_pid_.equal_range(stream->pid());
  streams_by_pid_.erase(
      std::find_if(first, last, [&](const auto& entry) { return entry.second == id; }));
  if (const auto recent = recent_streams_.find(stream->pid());
      recent != recent_streams_.end() && recent->second.id == id) {
    recent->second.ended = wire::SteadyNow();
  }
  if (stream->memory() == nullptr) return;
  if (keeper_) keeper_->Drop(stream->memory()->inode());
  systemd_.RemoveBuffer(id);
}

void Registry::EndEarlierStream(pid_t pid) {
  const std::shared_ptr<LiveStream> known = FindByPid(pid);
  if (!known) return;
  known->CatchUp();  // It may be an earlier process with this pid, which has ended.
  known->End(Phase::kReplaced);
}

// Writing the stream's file is much of what a short process costs, so the settings that it is
// expected to begin with go in at once. The result has none, as it has taken none yet.
StoredStream Registry::AddStream(const Program& program, uid_t owner, const std::string& name,
                                 bool is_outside, const settings::Settings* expected) {
  const pid_t pid = program.pid();
  const std::string cgroups = ReadCgroups(pid);
  StreamIdentity identity{
      {static_cast<uint32_t>(pid), name, HostName(), RandomId(), FindContainerId(cgroups)},
      boot_,
      0,
      model::Now(),
      is_outside,
      owner,
      ListCgroupPaths(cgroups),
      rules_.SelectorsOf(pid),
      rules_.Find(pid) != nullptr && rules_.Find(pid)->is_by_rule};
  model::Process& process = identity.process;
  const std::string untitled = WithoutTitle(name);
  process.name = program.state == Program::State::kRunning ? ReadUsefulName(pid, name) : untitled;
  if (process.name != untitled) process.program = untitled;
  if (expected != nullptr) process.labels = expected->labels;
  process.parent = program.birth().parent;
  const auto stat = ProcessStat::Read(pid);
  if (stat) {
    if (process.parent == 0) process.parent = stat->parent();
    identity.process_start = stat->start_time();
  } else {
    // It has gone already. No pid comes round again within a second, so a stream that recent was an
    // earlier program of the same process.
    const std::optional<RecentStream> earlier = FindRecentStream(pid);
    const bool continues = earlier && MayUse(owner, earlier->owner);
    identity.process_start = continues ? earlier->process_start : identity.began;
  }
  // The record is for the next daemon, which has nothing to resume of a process that has gone.
  const bool needs_record = !is_outside || stat.has_value();
  const bool has_record = repository_.AddStreamWithoutEvicting(
      identity, expected != nullptr ? settings::FormatSettings(*expected) : "",
      is_outside && expected != nullptr, needs_record);
  if (needs_record && !has_record) {
    threads_.pool.Post(
        [&repository = repository_, id = identity.process.stream] { repository.SaveStream(id); });
  }
  StoredStream stream = repository_.Find(identity.process.stream).value();
  stream.settings.clear();
  return stream;
}

std::shared_ptr<LiveStream> Registry::Open(const StoredStream& stream, Observer::Subject subject) {
  const uint64_t id = stream.identity.process.stream;
  Program& program = *subject.program;
  program.stream = id;
  program.is_taken = true;
  if (!subject.pidfd || !*subject.pidfd) {
    subject.pidfd = {program.birth().process, &program.birth().process->pidfd};
  }
  subject.on_hazard = [this, id] {
    loop_.Post([this, id] {
      if (const std::shared_ptr<LiveStream> live = FindByStream(id)) live->CatchUp();
    });
  };
  // The stream counts CPU time from where the process's last one has stopped.
  const std::optional<RecentStream> earlier = FindRecentStream(program.pid());
  if (earlier && earlier->process_start == stream.identity.process_start &&
      MayUse(stream.identity.owner, earlier->owner) && *earlier->counted_until) {
    subject.counts_from = *earlier->counted_until;
  }
  subject.counted_until = std::make_shared<std::optional<model::Nanos>>();
  subject.saved_counts = saved_counts_;
  subject.stream = id;
  repository_.ReopenStream(id);
  listener_.container_sockets().Follow(repository_, stream);
  auto live = std::make_shared<LiveStream>(
      LiveStream::Parts{loop_, repository_, threads_, hub_, !is_private_}, stream, subject);
  const auto on_ending = [this, id, pid = live->pid()] {
    on_change_(pid);
    ++ending_count_;
    newly_ending_.insert(id);
  };
  live->Start(
      on_ending, [this, id] { Forget(id); }, [this] { listener_.CatchUp(); });
  recent_streams_[live->pid()] = {id, stream.identity.owner, stream.identity.process_start,
                                  subject.counted_until};
  streams_by_pid_.emplace(live->pid(), id);
  on_change_(live->pid());
  return streams_[id] = std::move(live);
}

std::shared_ptr<LiveStream> Registry::OpenOutside(const std::string& name,
                                                  Observer::Subject subject) {
  CheckRoom(subject.rule.owner, 0);
  const StoredStream stream =
      AddStream(*subject.program, subject.rule.owner, name, true, subject.rule.settings.get());
  return Open(stream, std::move(subject));
}

bool Registry::LivesUnrecorded(const control::Stream& stream) const {
  const auto pid = static_cast<pid_t>(stream.pid());
  const Descriptor pidfd = stream.boot() == boot_ ? OpenPidfd(pid) : Descriptor();
  if (!pidfd || IsReadable(pidfd) || FindByPid(pid)) return false;
  const auto stat = ProcessStat::Read(pid);
  return stat && stat->start_time() == stream.process_start();
}

std::shared_ptr<LiveStream> Registry::FindByStream(uint64_t id) const {
  const auto found = streams_.find(id);
  return found == streams_.end() ? nullptr : found->second;
}

std::shared_ptr<LiveStream> Registry::FindByPid(pid_t pid) const {
  for (auto [entry, last] = streams_by_pid_.equal_range(pid); entry != last; ++entry) {
    const std::shared_ptr<LiveStream>& stream = streams_.at(entry->second);
    if (!stream->is_ending()) return stream;
  }
  return nullptr;
}

}  // namespace tailfin::daemon
