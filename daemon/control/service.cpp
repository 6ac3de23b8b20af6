#include "daemon/control/service.hpp"

#include <fmt/core.h>

#include "common/base/error.hpp"
#include "common/base/text.hpp"
#include "common/process/perf/processor_sampling.hpp"
#include "common/process/process_owner.hpp"
#include "common/process/procfs.hpp"
#include "daemon/features/patching/plan_service.hpp"

namespace tailfin::daemon {
namespace {

control::Reply Failure(const std::string& message) {
  control::Reply reply;
  reply.set_error(ValidUtf8(message));
  return reply;
}

control::Reply NoSnapshot(uint64_t number) {
  return Failure(fmt::format("there is no snapshot s{}; `tailfin ls` lists them", number));
}

control::Reply WithRules(const std::vector<control::Rule>& rules) {
  control::Reply reply;
  reply.mutable_rules()->Add(rules.begin(), rules.end());
  return reply;
}

control::Health HealthOf(uid_t user, const Account& account, const Registry& registry) {
  control::Health health;
  health.set_user(user);
  health.set_events(account.events);
  health.set_dropped(account.dropped);
  health.set_written_bytes(account.written_bytes);
  health.set_refused(account.refused);
  for (const auto& [id, stream] : registry.streams()) {
    if (stream->owner() != user) continue;
    health.set_lag(std::max(health.lag(), stream->recorder().lag()));
    if (!stream->is_ending() && !stream->is_detached())
      health.set_processes(health.processes() + 1);
  }
  return health;
}

void PassToStream(LiveStream& stream, const control::Configure& request,
                  const std::function<void(const control::Reply&)>& respond) {
  using enum LiveStream::Request;
  const LiveStream::Request kind = request.action() == control::Configure::SET      ? kSet
                                   : request.action() == control::Configure::DETACH ? kDetach
                                                                                    : kResume;
  stream.Ask(kind, request.options(), [respond](const LiveStream::Answer& answer) {
    control::Reply reply = Failure(answer.error);
    for (const std::string& notice : answer.notices) reply.add_notices(ValidUtf8(notice));
    respond(reply);
  });
}

// Of the processes that have had one pid, only the last counts. A pid of 0 means all processes.
std::vector<uint64_t> ListStreamsToFlush(const Repository& repository,
                                         const control::Flush& request, uid_t caller) {
  const uint32_t pid = request.pid();
  if (pid == 0) {
    const std::unordered_set<uint64_t> named(request.streams().begin(), request.streams().end());
    std::vector<uint64_t> ids = repository.ListIds(0, caller);
    if (!named.empty()) std::erase_if(ids, [&](uint64_t id) { return !named.contains(id); });
    return ids;
  }
  std::vector<uint64_t> ids;
  StreamIdentity last;
  repository.ForEach(pid, caller, [&](StoredStream stream) {
    const StreamIdentity& next = stream.identity;
    if (next.process_start != last.process_start || next.boot != last.boot) ids.clear();
    ids.push_back(next.process.stream);
    last = std::move(stream.identity);
  });
  return ids;
}

// The process that a request is about; 0 if it is about none or all.
pid_t SubjectOf(const control::Request& request) {
  return static_cast<pid_t>(std::max({request.list().pid(), request.flush().pid(),
                                      request.configure().pid(), request.check_patterns().pid()}));
}

// Only a request whose answer would otherwise be incomplete waits for processes that have ended.
bool IsAboutAllProcesses(const control::Request& request) {
  return request.configure().action() == control::Configure::REPORT_MISSED ||
         ((request.has_list() || request.has_flush()) && SubjectOf(request) == 0);
}

}  // namespace

Service::Service(const Parts& parts, bool is_host_wide)
    : loop_(parts.loop),
      repository_(parts.repository),
      registry_(parts.registry),
      rules_(parts.rules),
      quotas_(parts.quotas),
      configuration_(parts.configuration),
      is_host_wide_(is_host_wide) {}

EventLoop::Greeting Service::Greet(const Peer& peer) {
  try {
    if (IsGuest(peer.user) && !is_host_wide_) {
      throw Error("this daemon is another user's; set TAILFIN_HOME to a folder of your own");
    }
    const UserQuotas::Ticket ticket =
        quotas_.AdmitConnection(peer.owner, UserQuotas::Channel::kClients);
    return {[this, peer, ticket](const std::string& request, const EventLoop::Send& send) {
      Handle(peer, request, send);
    }};
  } catch (const Error& error) {
    quotas_.NoteRefusal(peer, "a client is refused", error.what());
    return {nullptr, Failure(error.what()).SerializeAsString()};
  }
}

void Service::Handle(const Peer& peer, const std::string& bytes, const EventLoop::Send& send) {
  if (const model::Nanos debt = quotas_.Debt(peer.owner); debt > 0) {
    return loop_.After(debt, [=, this] { Handle(peer, bytes, send); });
  }
  const Respond respond = [send](const control::Reply& reply) {
    send(reply.SerializeAsString(), {});
  };
  try {
    control::Request request;
    if (const auto meter = quotas_.Charge(peer.owner); !request.ParseFromString(bytes)) {
      throw Error("the request does not parse");
    }
    // Any version can stop any other, since that is how a mismatch is mended.
    if (request.version() != control::VERSION_CURRENT && !request.has_stop()) {
      throw Error(
          "the daemon is from another version of Tailfin; run `tailfin daemon stop` and try again");
    }
    if (request.has_open_chunk()) {
      const UserQuotas::Meter meter = quotas_.Charge(peer.owner);
      return send("", OpenChunk(peer.user, request.open_chunk()));
    }
    // The end of a process that is still in the queue may be what begins the snapshot.
    const bool awaits_snapshot =
        request.has_snapshot() && repository_.ListSnapshots(request.snapshot()).empty();
    using Scope = AdmissionQueue::Scope;
    registry_.WhenAdmitted(
        awaits_snapshot || IsAboutAllProcesses(request) ? Scope::kAll : Scope::kLiving,
        SubjectOf(request), [this, peer, request, respond] {
          try {
            const UserQuotas::Meter meter = quotas_.Charge(peer.owner);
            Dispatch(peer, request, respond);
          } catch (const std::exception& error) {
            respond(Failure(error.what()));
          }
        });
  } catch (const std::exception& error) {
    respond(Failure(error.what()));
  }
}

void Service::Dispatch(const Peer& peer, const control::Request& request, const Respond& respond) {
  const uid_t caller = peer.user;
  switch (request.request_case()) {
    case control::Request::kRetain:
    case control::Request::kStatus:
    case control::Request::kStop:
      return respond(Administer(caller, request));
    case control::Request::kList:
      return List(peer, request.list().pid(), respond);
    case control::Request::kConfigure:
      return Configure(caller, request.configure(), model::Now() + 5 * model::kSecond, respond);
    case control::Request::kFlush:
      return Flush(peer, request.flush(), respond);
    case control::Request::kSnapshot:
      return OpenSnapshot(caller, request.snapshot(), respond);
    case control::Request::kRemoveSnapshot:
      return respond(repository_.RemoveSnapshot(request.remove_snapshot(), caller)
                         ? control::Reply()
                         : NoSnapshot(request.remove_snapshot()));
    case control::Request::kAddRule:
      return respond(WithRules(rules_.Add(peer, request.add_rule())));
    case control::Request::kChangeRule:
      return respond(WithRules(rules_.Change(caller, request.change_rule())));
    case control::Request::kRemoveRule:
      return respond(WithRules(rules_.Remove(peer, request.remove_rule())));
    case control::Request::kCheckPatterns: {
      const control::CheckPatterns& check = request.check_patterns();
      const std::vector<StoredStream> known = repository_.List(check.pid());
      if (IsGuest(caller) && (known.empty() || known.back().identity.owner != caller))
        return respond({});
      return respond(Failure(FindUnmatchedItem(static_cast<pid_t>(check.pid()), check.since())));
    }
    default:
      throw Error("the daemon is older than this command; run `tailfin daemon stop` and try again");
  }
}

control::Reply Service::Administer(uid_t caller, const control::Request& request) {
  const bool retains = request.retain().ByteSizeLong() != 0;
  if (IsGuest(caller) && (retains || request.has_stop())) {
    throw Error(
        "only root may stop the host-wide daemon or change its limits; with TAILFIN_HOME set to a "
        "folder of yours, you get one of your own");
  }
  if (retains) {
    configuration_.Override(request.retain());
    repository_.SetLimits(configuration_.limits());
  }
  if (request.has_stop()) loop_.After(model::kMillisecond, [this] { loop_.Stop(); });
  control::Reply reply;
  *reply.mutable_status() = Status(caller);
  return reply;
}

control::Status Service::Status(uid_t caller) const {
  control::Status status;
  status.set_pid(getpid());
  status.set_version(TAILFIN_VERSION);
  status.set_is_host_wide(is_host_wide_);
  status.set_samples_kernel(perf::CanSampleProcessors());
  status.set_started(started_);
  status.set_repository(repository_.folder());
  status.set_bytes(repository_.bytes());
  status.set_has_evicted_no_process(repository_.HasEvictedNoStream());
  const Limits limits = repository_.limits();
  control::Retention& retention = *status.mutable_retention();
  retention.set_budget(static_cast<int64_t>(limits.budget));
  retention.set_keep(limits.keep);
  if (limits.min_free) retention.set_min_free(static_cast<int64_t>(*limits.min_free));
  retention.set_rotate(limits.rotate);
  retention.set_chunk_size(static_cast<int64_t>(limits.chunk_size));
  for (const auto& [id, stream] : registry_.streams()) {
    if (stream->has_outdated_agent() && !stream->is_ending() && MayUse(caller, stream->owner())) {
      status.add_outdated(stream->pid());
    }
  }
  for (control::Rule& rule : rules_.Describe(caller)) *status.add_rules() = std::move(rule);
  for (const uid_t user : repository_.ListAccounts()) {
    if (MayUse(caller, user))
      *status.add_health() = HealthOf(user, repository_.AccountOf(user), registry_);
  }
  return status;
}

void Service::List(const Peer& peer, uint32_t pid, const Respond& respond) {
  const auto reply = std::make_shared<control::Reply>();
  for (control::Snapshot& snapshot : repository_.ListSnapshots(0, peer.user)) {
    snapshot.mutable_stream()->clear_chunks();
    snapshot.mutable_stream()->clear_open_calls();
    *reply->add_snapshots() = std::move(snapshot);
  }
  std::vector<uint64_t> ids = repository_.ListIds(pid, peer.user);
  const size_t count = ids.size();
  auto read = [&repository = repository_, ids = std::move(ids), reply](size_t index) {
    const std::optional<StoredStream> stream = repository.Find(ids[index]);
    if (stream) stream->Describe(*reply->add_streams(), false);
  };
  bulk_reader_.Read({peer.owner, count, std::move(read), [this, reply, respond](const auto& error) {
                       Complete(*reply, error, respond);
                     }});
}

// Another user's chunk is as one that has gone.
Descriptor Service::OpenChunk(uid_t caller, const std::string& path) const {
  const std::optional<uid_t> owner = repository_.OwnerOfChunk(path);
  if (!owner || !MayUse(caller, *owner)) return {};
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file && errno != ENOENT) throw SystemError("the daemon cannot read " + path, errno);
  return file;
}

void Service::Invite(uid_t caller, pid_t pid, const std::string& options) {
  if (IsGuest(caller) && !MayInspect(caller, pid)) {
    throw Error(
        fmt::format("process {} is another user's, or keeps itself private; attach as root", pid));
  }
  const uid_t owner = IsGuest(caller) ? caller : tailfin::OwnerOf(pid).value_or(caller);
  registry_.listener().container_sockets().Open(pid, owner, options);
}

std::optional<control::Reply> Service::ConfigureWithoutStream(uid_t caller,
                                                              const control::Configure& request) {
  const auto pid = static_cast<pid_t>(request.pid());
  control::Reply reply;
  switch (request.action()) {
    case control::Configure::INVITE:
      Invite(caller, pid, request.options());
      return reply;
    case control::Configure::FOLLOW:
    case control::Configure::FOLLOW_OUTSIDE:
      reply.set_is_followed(registry_.Follow(
          pid, caller, request.options(), request.action() == control::Configure::FOLLOW_OUTSIDE));
      return reply;
    case control::Configure::REPORT_MISSED:
      for (const std::string& line : registry_.ReportMissed(pid, caller))
        reply.add_notices(ValidUtf8(line));
      return reply;
    case control::Configure::ADOPT:
      // Its notices stay in the recording. Printed, they would mingle with a command's output.
      registry_.Adopt(pid, caller, request.options());
      return reply;
    default:
      return std::nullopt;
  }
}

void Service::Configure(uid_t caller, const control::Configure& request, model::Nanos deadline,
                        const Respond& respond) {
  const auto pid = static_cast<pid_t>(request.pid());
  if (const std::optional<control::Reply> reply = ConfigureWithoutStream(caller, request)) {
    return respond(*reply);
  }
  if (const auto known = registry_.FindByPid(pid)) known->CheckProgram();
  std::shared_ptr<LiveStream> stream = registry_.FindByPid(pid);
  if (stream && !MayUse(caller, stream->owner())) {
    // One whom the kernel lets look at the process may know why it cannot be had.
    // What a rule of root's has begun gives way to the process's own user.
    if (MayInspect(caller, pid) && !rules_.IsByRule(pid)) {
      return respond(Failure(
          fmt::format("process {} began its recording as another user; run this as root", pid)));
    }
    stream = nullptr;
  }
  if (request.action() == control::Configure::OBSERVE) {
    if (stream && stream->memory() != nullptr && (stream->is_detached() || stream->AwaitsAgent())) {
      std::exchange(stream, nullptr)->End();
    }
    if (!stream) stream = registry_.Observe(pid, caller);
  }
  if (!stream) {
    return respond(
        Failure(fmt::format("process {} is not being recorded; `tailfin ls` shows which are, and "
                            "`tailfin attach {}` begins",
                            pid, pid)));
  }
  if (request.action() == control::Configure::DETACH) rules_.NoteDetach(pid, caller);
  if (stream->is_detached() && request.action() == control::Configure::DETACH) return respond({});
  if (stream->is_detached() && request.action() == control::Configure::SET) {
    return respond(Failure(fmt::format(
        "process {} is detached; `tailfin attach {}` takes the same settings", pid, pid)));
  }
  // An agent takes a moment to find a daemon that has just started.
  if (stream->AwaitsAgent() && model::Now() < deadline) {
    return loop_.After(20 * model::kMillisecond,
                       [=, this] { Configure(caller, request, deadline, respond); });
  }
  PassToStream(*stream, request, [this, pid, request, respond](const control::Reply& reply) {
    if (reply.error().empty() && request.action() != control::Configure::DETACH)
      rules_.NoteSettings(pid, request.options());
    respond(reply);
  });
}

// What the streams of one Flush have answered so far.
struct Service::Gathering {
  struct Part {
    uint64_t stream;
    Flushed flushed = {};
    control::Stream threads = {};
  };
  uid_t payer;
  Respond respond;
  std::vector<Part> parts = {};  // Oldest first.
  size_t outstanding = 1;        // Flush itself counts, until it has asked them all.
  control::Reply reply = {};
};

void Service::ReplyToFlush(const std::shared_ptr<Gathering>& gathering) {
  const auto read = [&repository = repository_, gathering](size_t index) {
    auto& [id, flushed, threads] = gathering->parts[index];
    if (!flushed.stream) repository.Audit(id);
    const auto stream = flushed.stream ? flushed.stream : repository.FindToRead(id);
    if (!stream) return;
    control::Stream& message = *gathering->reply.add_streams() = std::move(threads);
    stream->Describe(message, true);
    message.set_problem(ValidUtf8(flushed.problem));
    message.set_open_calls(flushed.stream ? flushed.unstored_chunks : stream->UnwrittenChunks());
  };
  bulk_reader_.Read(
      {gathering->payer, gathering->parts.size(), read, [this, gathering](const auto& error) {
         Complete(gathering->reply, error, gathering->respond);
       }});
}

void Service::Flush(const Peer& peer, const control::Flush& request, const Respond& respond) {
  const auto gathering = std::make_shared<Gathering>(Gathering{peer.owner, respond});
  const auto count_down = [this, gathering] {
    if (--gathering->outstanding == 0) ReplyToFlush(gathering);
  };
  for (const uint64_t id : ListStreamsToFlush(repository_, request, peer.user)) {
    const size_t index = gathering->parts.size();
    gathering->parts.push_back({id});
    const auto live = registry_.FindByStream(id);
    if (!live) continue;
    live->CatchUp();
    if (request.finish() && !live->is_ending()) {
      live->Ask(LiveStream::Request::kDetach, "", [](const LiveStream::Answer&) {});
      live->End();
    }
    ++gathering->outstanding;
    live->Flush(request,
                [gathering, index, count_down](const Flushed& flushed, control::Stream& threads) {
                  gathering->parts[index].flushed = flushed;
                  gathering->parts[index].threads = std::move(threads);
                  count_down();
                });
  }
  count_down();
}

void Service::OpenSnapshot(uid_t caller, uint64_t number, const Respond& respond) {
  const auto answer = [this, caller, number, respond] {
    control::Reply reply;
    for (const auto& snapshot : repository_.ListSnapshots(number, caller))
      *reply.add_snapshots() = snapshot;
    respond(reply.snapshots().empty() ? NoSnapshot(number) : reply);
  };
  const std::vector<control::Snapshot> found = repository_.ListSnapshots(number, caller);
  const auto live = found.empty() || found[0].is_complete()
                        ? nullptr
                        : registry_.FindByStream(found[0].stream().id());
  if (!live) return answer();
  live->CatchUp();
  live->recorder().CollectSnapshot(number, model::Now() >= found[0].to(),
                                   [this, answer] { loop_.Post(answer); });
}

void Service::Complete(control::Reply& reply, const std::string& error, const Respond& respond) {
  if (!error.empty()) return respond(Failure(error));
  try {
    for (control::Stream& message : *reply.mutable_streams()) AddState(message);
  } catch (const std::exception& failure) {
    return respond(Failure(failure.what()));
  }
  respond(reply);
}

void Service::AddState(control::Stream& message) {
  const auto live = registry_.FindByStream(message.id());
  if (live) live->is_detached() ? live->CheckProgram() : live->CatchUp();
  bool has_ended = message.ended() != 0 || (live && live->is_ending());
  if (!has_ended && !live) {  // It may have ended since it was read.
    const std::optional<StoredStream> stream = repository_.Find(message.id());
    has_ended = !stream || stream->ended != 0;
  }
  if (has_ended) {
    return message.set_state(registry_.LivesUnrecorded(message) ? control::Stream::DETACHED
                                                                : control::Stream::EXITED);
  }
  if (live) {
    live->Describe(message);
    message.set_level(static_cast<uint32_t>(live->level()));
    message.set_has_agent(live->level() != wire::Level::kOutside && !live->AwaitsAgent());
    message.set_is_by_rule(rules_.IsByRule(live->pid()));
    message.set_has_outdated_agent(live->has_outdated_agent());
  }
  const auto stat = ProcessStat::Read(static_cast<pid_t>(message.pid()));
  message.set_state(live && live->is_detached()    ? control::Stream::DETACHED
                    : stat && stat->state() == 'T' ? control::Stream::STOPPED
                                                   : control::Stream::RUNNING);
}

}  // namespace tailfin::daemon
