#include "daemon/control/service.hpp"

#include <fmt/core.h>

#include "daemon/log.hpp"
#include "daemon/patching/plan_service.hpp"
#include "format/base/error.hpp"
#include "format/base/procfs.hpp"

namespace tailfin::daemon {
namespace {

std::string RetentionPath(const std::string& home) { return home + "/retention"; }

control::Reply Failure(const std::string& message) {
  control::Reply reply;
  reply.set_error(message);
  return reply;
}

control::Reply NoSnapshot(uint64_t number) {
  return Failure(fmt::format("there is no snapshot s{}; `tailfin ls` lists them", number));
}

}  // namespace

control::Retention LoadRetention(const std::string& home) {
  control::Retention retention;
  if (!retention.ParseFromString(ReadWholeFile(RetentionPath(home)).value_or(""))) {
    throw Error(RetentionPath(home) +
                " is damaged; run `tailfin daemon start` with the limits you want");
  }
  return retention;
}

Limits ToLimits(const control::Retention& retention) {
  Limits limits;
  if (retention.budget() > 0) limits.budget = retention.budget();
  if (retention.keep() > 0) limits.keep = retention.keep();
  if (retention.has_min_free()) limits.min_free = retention.min_free();
  if (retention.rotate() > 0) limits.rotate = retention.rotate();
  if (retention.chunk_size() > 0) limits.chunk_size = retention.chunk_size();
  return limits;
}

Service::Service(EventLoop& loop, Repository& repository, Registry& registry, std::string home,
                 control::Retention retention)
    : loop_(loop),
      repository_(repository),
      registry_(registry),
      home_(std::move(home)),
      retention_(std::move(retention)) {
  Retain({});
}

void Service::Handle(const std::string& bytes, const std::function<void(std::string)>& send) {
  const Respond respond = [send](const control::Reply& reply) { send(reply.SerializeAsString()); };
  try {
    control::Request request;
    if (!request.ParseFromString(bytes)) throw Error("the request does not parse");
    // Any version can stop any other, since that is how a mismatch is mended.
    if (request.version() != control::VERSION_CURRENT && !request.has_stop()) {
      throw Error(
          "the daemon is from another version of Tailfin; run `tailfin daemon stop` and try again");
    }
    registry_.CatchUp();
    Dispatch(request, respond);
  } catch (const std::exception& error) {
    respond(Failure(error.what()));
  }
}

void Service::Dispatch(const control::Request& request, const Respond& respond) {
  switch (request.request_case()) {
    case control::Request::kRetain:
      Retain(request.retain());
      [[fallthrough]];
    case control::Request::kStatus:
      return respond(Status());
    case control::Request::kStop:
      loop_.After(model::kMillisecond, [this] { loop_.Stop(); });
      return respond(Status());
    case control::Request::kList: {
      control::Reply reply;
      for (const StoredStream& stream : repository_.List())
        Describe(stream, false, *reply.add_streams());
      for (control::Snapshot& snapshot : repository_.ListSnapshots(0, 0)) {
        snapshot.mutable_stream()->clear_chunks();
        snapshot.mutable_stream()->clear_open_calls();
        *reply.add_snapshots() = std::move(snapshot);
      }
      return respond(reply);
    }
    case control::Request::kConfigure:
      return Configure(request.configure(), model::Now() + 5 * model::kSecond, respond);
    case control::Request::kFlush:
      return Flush(request.flush(), respond);
    case control::Request::kSnapshot:
      return OpenSnapshot(request.snapshot(), respond);
    case control::Request::kRemoveSnapshot:
      return respond(repository_.RemoveSnapshot(request.remove_snapshot(), 0)
                         ? control::Reply()
                         : NoSnapshot(request.remove_snapshot()));
    case control::Request::kCheckPatterns:
      return respond(Failure(FindUnmatchedItem(static_cast<pid_t>(request.check_patterns().pid()),
                                               request.check_patterns().since())));
    default:
      throw Error("the daemon is older than this command; run `tailfin daemon stop` and try again");
  }
}

// Saved, so that a daemon that starts on demand does not evict by the default limits.
void Service::Retain(const control::Retention& retention) {
  retention_.MergeFrom(retention);
  repository_.SetLimits(ToLimits(retention_));
  try {
    ReplaceFile(RetentionPath(home_), retention_.SerializeAsString());
  } catch (const Error& error) {
    LogWarning(error.what());
  }
}

control::Reply Service::Status() const {
  control::Reply reply;
  control::Status& status = *reply.mutable_status();
  status.set_pid(getpid());
  status.set_repository(repository_.folder());
  status.set_bytes(repository_.bytes());
  const Limits limits = repository_.limits();
  control::Retention& retention = *status.mutable_retention() = retention_;
  retention.set_budget(static_cast<int64_t>(limits.budget));
  retention.set_keep(limits.keep);
  retention.set_rotate(limits.rotate);
  retention.set_chunk_size(static_cast<int64_t>(limits.chunk_size));
  return reply;
}

void Service::Configure(const control::Configure& request, model::Nanos deadline,
                        const Respond& respond) {
  const auto pid = static_cast<pid_t>(request.pid());
  if (const auto known = registry_.FindByPid(pid)) known->CatchUp();
  std::shared_ptr<LiveStream> stream = registry_.FindByPid(pid);
  if (request.action() == control::Configure::OBSERVE) {
    if (stream && stream->memory() != nullptr && (stream->is_detached() || !stream->has_agent())) {
      std::exchange(stream, nullptr)->End();
    }
    if (!stream) stream = registry_.Observe(pid);
  }
  if (!stream) {
    return respond(
        Failure(fmt::format("process {} is not being recorded; `tailfin ls` shows which are, and "
                            "`tailfin attach {}` begins",
                            pid, pid)));
  }
  if (stream->is_detached() && request.action() == control::Configure::DETACH) return respond({});
  if (stream->is_detached() && request.action() == control::Configure::SET) {
    return respond(Failure(fmt::format(
        "process {} is detached; `tailfin attach {}` takes the same settings", pid, pid)));
  }
  // An agent takes a moment to find a daemon that has just started.
  if (stream->memory() != nullptr && !stream->has_agent() && model::Now() < deadline) {
    return loop_.After(20 * model::kMillisecond,
                       [=, this] { Configure(request, deadline, respond); });
  }
  const char* const word = request.action() == control::Configure::SET      ? "set "
                           : request.action() == control::Configure::DETACH ? "detach "
                                                                            : "resume ";
  stream->Ask(word + request.options(), [respond](const LiveStream::Answer& answer) {
    control::Reply reply = Failure(answer.error);
    for (const std::string& notice : answer.notices) reply.add_notices(notice);
    respond(reply);
  });
}

void Service::Flush(const control::Flush& request, const Respond& respond) {
  std::vector<StoredStream> streams = repository_.List(request.pid());
  if (request.pid() != 0 && !streams.empty()) {
    const StreamIdentity newest = streams.back().identity;
    std::erase_if(streams, [&](const StoredStream& stream) {
      return stream.identity.process_start != newest.process_start ||
             stream.identity.boot != newest.boot;
    });
  }
  struct Gathering {
    struct Part {
      uint64_t stream;
      Flushed flushed = {};
      control::Stream threads = {};
    };
    std::vector<Part> parts;  // Oldest first.
    size_t outstanding = 1;
  };
  const auto gathering = std::make_shared<Gathering>();
  const auto count_down = [this, gathering, respond] {
    if (--gathering->outstanding != 0) return;
    control::Reply reply;
    for (auto& [id, flushed, threads] : gathering->parts) {
      if (const auto stream = flushed.stream ? flushed.stream : repository_.Find(id)) {
        control::Stream& message = *reply.add_streams() = std::move(threads);
        Describe(*stream, true, message);
        message.set_problem(flushed.problem);
        message.set_open_calls(flushed.open_calls);
      }
    }
    respond(reply);
  };
  for (const StoredStream& stream : streams) {
    const size_t index = gathering->parts.size();
    gathering->parts.push_back({stream.identity.process.stream});
    const auto live = registry_.FindByStream(stream.identity.process.stream);
    if (!live) continue;
    live->CatchUp();
    if (request.finish() && !live->is_ending()) {
      live->Ask("detach", [](const LiveStream::Answer&) {});
      live->End();
    }
    ++gathering->outstanding;
    live->Flush(request.list_threads(),
                [gathering, index, count_down](const Flushed& flushed, control::Stream& threads) {
                  gathering->parts[index].flushed = flushed;
                  gathering->parts[index].threads = std::move(threads);
                  count_down();
                });
  }
  count_down();
}

void Service::OpenSnapshot(uint64_t number, const Respond& respond) {
  const auto answer = [this, number, respond] {
    control::Reply reply;
    for (const auto& snapshot : repository_.ListSnapshots(number, 0))
      *reply.add_snapshots() = snapshot;
    respond(reply.snapshots().empty() ? NoSnapshot(number) : reply);
  };
  const std::vector<control::Snapshot> found = repository_.ListSnapshots(number, 0);
  const auto live = found.empty() || found[0].is_complete()
                        ? nullptr
                        : registry_.FindByStream(found[0].stream().id());
  if (!live) return answer();
  live->CatchUp();
  live->watcher().Collect(number, model::Now() >= found[0].to(), answer);
}

void Service::Describe(const StoredStream& stream, bool with_chunks, control::Stream& message) {
  stream.Describe(message, with_chunks);
  const auto live = registry_.FindByStream(stream.identity.process.stream);
  if (live) live->CatchUp();
  if (stream.ended != 0 || (live && live->is_ending()))
    return message.set_state(control::Stream::EXITED);
  for (const auto& [trigger, fired] :
       live ? live->watcher().Counts() : std::vector<Watcher::Count>()) {
    control::Trigger& entry = *message.add_triggers();
    entry.set_text(wire::FormatTrigger(trigger));
    entry.set_fired(fired);
  }
  message.set_has_agent(live && live->has_agent());
  const auto stat = ProcessStat::Read(static_cast<pid_t>(stream.identity.process.pid));
  message.set_state(live && live->is_detached()    ? control::Stream::DETACHED
                    : stat && stat->state() == 'T' ? control::Stream::STOPPED
                                                   : control::Stream::RUNNING);
}

}  // namespace tailfin::daemon
