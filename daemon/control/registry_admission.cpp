// The Registry's part that keeps what it has heard of a process until that has its turn.
#include "common/base/error.hpp"
#include "common/process/procfs.hpp"
#include "daemon/control/registry.hpp"
#include "daemon/runtime/log.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

// The streams of living processes share the ingest pool with these, and wait behind them there.
constexpr size_t kMostLastPassesAtOnce = 32;

bool IsAlive(pid_t pid) {
  const Descriptor pidfd = OpenPidfd(pid);
  return pidfd && !IsReadable(pidfd);
}

}  // namespace

AdmissionQueue::Handlers Registry::MakeAdmissionHandlers() {
  return {[this](pid_t pid) { AdmitProcess(pid); }, [this](pid_t pid) { RefuseProcess(pid); },
          IsAlive, [this] { return newly_ending_.size() < kMostLastPassesAtOnce; }};
}

void Registry::WhenAdmitted(AdmissionQueue::Scope scope, pid_t pid, EventLoop::Task task) {
  ReviewPrograms(wire::SteadyNow());
  admissions_.WhenAdmitted(scope, [this, pid, task = std::move(task)] {
    admissions_.AdmitNow(pid);
    task();
  });
}

void Registry::AdmitAllNow() {
  ReviewPrograms(wire::SteadyNow());
  admissions_.AdmitAllNow();
}

void Registry::QueueGreeting(AgentListener::Greeting greeting) {
  const Peer peer = greeting.peer;
  // A guest may have only so many greetings in the queue, and must not be refused for the backlog
  // of others. A stream that is live might end before it has heard its agent.
  const bool is_crowded = IsGuest(peer.owner) && std::cmp_greater(greeting.ticket.use_count(),
                                                                  kMaxSilentAgentsOfGuest / 2);
  arrivals_[peer.pid].greetings.push_back(std::move(greeting));
  admissions_.Add(peer.pid);
  if (is_crowded || peer.pid == 0 || FindByPid(peer.pid)) admissions_.AdmitNow(peer.pid);
}

void Registry::QueueProgram(const std::shared_ptr<Program>& program) {
  arrivals_[program->pid()].programs.push_back(program);
  admissions_.Add(program->pid());
}

// The agents come first, since a program whose agent has spoken needs no other stream.
void Registry::AdmitProcess(pid_t pid) {
  Arrivals arrivals = std::move(arrivals_.extract(pid).mapped());
  for (AgentListener::Greeting& greeting : arrivals.greetings) {
    const Peer peer = greeting.peer;
    try {
      if (quotas_.Debt(peer.owner) > 0) throw Error(kTooManyStarts);
      const UserQuotas::Meter meter = quotas_.Charge(peer.owner);
      TakeGreeting(std::move(greeting));
    } catch (const std::exception& error) {
      quotas_.NoteRefusal(peer, kNotRecorded, error.what());
    }
  }
  for (const std::shared_ptr<Program>& program : arrivals.programs) {
    StopAwaiting(program);
    try {
      if (const auto stream = FindByStream(program->stream)) stream->CatchUp();
      Record(program);
      LookForSetId(*program);
    } catch (const std::exception& error) {
      LogWarning("a task failed", {{"pid", pid}, {"cause", error.what()}});
    }
  }
}

void Registry::RefuseProcess(pid_t pid) {
  const Arrivals arrivals = std::move(arrivals_.extract(pid).mapped());
  const std::string cause(kDaemonWasBusy);
  bool is_counted = false;
  for (const std::shared_ptr<Program>& program : arrivals.programs) {
    StopAwaiting(program);
    if (!Claim(*program)) continue;
    NoteMissed(*program, program->birth().name, cause);
    is_counted = true;
  }
  if (is_counted || arrivals.greetings.empty()) return;
  quotas_.NoteRefusal(arrivals.greetings.front().peer, kNotRecorded, cause);
}

}  // namespace tailfin::daemon
