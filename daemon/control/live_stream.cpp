#include "daemon/control/live_stream.hpp"

#include <fmt/core.h>

#include "common/base/error.hpp"
#include "common/process/procfs.hpp"
#include "common/settings/probed_methods.hpp"
#include "daemon/control/agent_mappings.hpp"
#include "daemon/control/features.hpp"
#include "daemon/control/thread_listing.hpp"
#include "daemon/runtime/log.hpp"
#include "format/wire/link.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {
namespace {

constexpr model::Nanos kAnswerTimeout = 30 * model::kSecond;
// The link thread's socket closes before the last thread of a dying process has gone.
constexpr model::Nanos kTimeToDie = 2 * model::kSecond;

void Deliver(LiveStream::OnAnswer& on_answer, const LiveStream::Answer& answer) {
  if (on_answer) std::exchange(on_answer, nullptr)(answer);
}

// The patterns that only an agent can act on.
std::vector<std::string> PatternsForAgent(const settings::Settings& settings) {
  std::vector<std::string> patterns =
      settings::ProbePatterns(settings, settings::Language::kNative);
  for (const settings::Trigger& trigger : settings.triggers) {
    if (trigger.condition == settings::Condition::kEvent) patterns.push_back(trigger.subject);
  }
  return patterns;
}

// An exec changes it, and it costs the process less than a reading of its mappings.
std::string SignatureOfProgram(pid_t pid) {
  constexpr size_t kStartOfCode = 26, kEndOfCode = 27, kStartOfStack = 28;  // In proc(5).
  const auto stat = ProcessStat::Read(pid);
  if (!stat) return "";
  return fmt::format("{} {} {} {}", stat->name(), stat->Field(kStartOfCode),
                     stat->Field(kEndOfCode), stat->Field(kStartOfStack));
}

}  // namespace

LiveStream::LiveStream(const Parts& parts, const StoredStream& stream,
                       const Observer::Subject& subject)
    : loop_(parts.loop),
      repository_(parts.repository),
      id_(stream.identity.process.stream),
      name_(stream.identity.process.name),
      pid_(static_cast<pid_t>(stream.identity.process.pid)),
      owner_(stream.identity.owner),
      hub_(parts.hub),
      program_(subject.program),
      pidfd_(subject.pidfd),
      memory_(subject.memory),
      observer_(std::make_shared<Observer>(files_, hub_, subject, MakeSender())),
      recorder_(parts.threads, repository_, stream, parts.keeps_journal, memory_),
      features_(MakeFeatures({loop_, repository_, recorder_, stream, files_, pidfd_, memory_,
                              MakeSender(), [this] { return observer_->FindFatalSignal(); },
                              subject.is_resumed || !stream.settings.empty()},
                             observer_)),
      labels_(stream.identity.process.labels) {
  recorder_.Start(stream, features_);
  if (!stream.settings.empty()) TakeStatus(stream.settings);
}

SendToAgent LiveStream::MakeSender() const {
  return [socket = socket_](std::string_view message) {
    const std::lock_guard lock(socket->mutex);
    return wire::SendMessage(socket->descriptor.get(), message);
  };
}

void LiveStream::Start(std::function<void()> on_ending, std::function<void()> on_ended,
                       std::function<void()> hear_agents) {
  on_ending_ = std::move(on_ending);
  on_ended_ = std::move(on_ended);
  for (const auto& feature : features_) feature->Start();
  // The programs of a process share its pidfd, which only one of them can watch.
  if (!*pidfd_ || program_->state == Program::State::kReplaced) return;
  pidfd_watch_ = loop_.Watch(pidfd_->get(), [this, hear_agents = std::move(hear_agents)] {
    const std::shared_ptr<LiveStream> self = shared_from_this();
    if (level() == wire::Level::kOutside) hear_agents();
    self->CatchUp();
  });
}

void LiveStream::Connect(Descriptor socket, std::string_view status) {
  socket_watch_ = loop_.Watch(socket.get(), [this] { CatchUp(); });
  {
    const std::lock_guard lock(socket_->mutex);
    socket_->descriptor = std::move(socket);
  }
  TakeStatus(status);
  CatchUp();
}

void LiveStream::Join(const FollowRule& rule, std::string_view notices) {
  observer_->Widen(rule.reach);
  for (; !notices.empty(); notices = SplitAt('\n', notices).second) {
    observer_->Notify(std::string(SplitAt('\n', notices).first));  // It has no buffer for them.
  }
  Begin(*rule.settings);
}

std::vector<std::string> LiveStream::Begin(const settings::Settings& settings, bool is_detached) {
  settings_ = settings;
  SetDetached(is_detached);
  std::vector<std::string> notices = TakeStatus("");
  CatchUp();
  return notices;
}

void LiveStream::NoteOutdatedAgent() {
  if (std::exchange(has_outdated_agent_, true) || is_ending_) return;
  observer_->Notify(
      "the agent is from an older version of Tailfin, so the process is only sampled from outside; "
      "restart it");
}

void LiveStream::JoinRules(const std::vector<std::string>& selectors) {
  for (const std::string& selector : selectors) repository_.AddRule(id_, selector);
  observer_->FollowDescendants();
}

void LiveStream::WhenThreadless(std::function<void()> task) {
  on_threadless_ = std::move(task);
  if (is_threadless()) std::exchange(on_threadless_, nullptr)();
}

wire::Level LiveStream::level() const {
  using wire::Level;
  if (!memory_) return program_->faults() ? Level::kPassive : Level::kOutside;
  return memory_->header().level == Level::kSampling ? Level::kSampling : Level::kFull;
}

void LiveStream::SetDetached(bool is_detached) {
  is_detached_ = is_detached;
  if (memory_) memory_->header().is_detached = is_detached ? 1 : 0;
}

void LiveStream::CatchUp() {
  loop_.RequireOwnThread("a stream was looked at");
  if (has_agent()) ReadMessages();
  const bool has_ended = !*pidfd_ || IsReadable(*pidfd_);
  if (has_ended) hub_->Flush(*program_);  // An exec may have come first.
  if (program_->state == Program::State::kReplaced) return End(Phase::kReplaced);
  if (has_ended) return End();
  if (is_ending_) return;
  if (on_threadless_ && is_threadless()) std::exchange(on_threadless_, nullptr)();
  if (has_begun_ && observer_->has_new_hazard()) TakeStatus("");
}

uint64_t LiveStream::InodeToLookFor() const {
  if (memory_) return is_threadless() ? memory_->inode() : 0;
  const std::shared_ptr<FaultMemory> faults = program_->faults();
  return faults && (is_detached_ || !program_->is_followed()) ? faults->inode() : 0;
}

void LiveStream::CheckProgram() {
  CatchUp();
  const uint64_t inode = is_ending_ ? 0 : InodeToLookFor();
  if (inode != 0 && !MayMapMemory(pid_, inode)) End(Phase::kReplaced);
}

void LiveStream::Poll() {
  if (is_ending_) return;
  // A forked child may have stored its first interval after we gave ours.
  if (has_begun_) observer_->OrderSamples();
  if (memory_ && !is_threadless()) return;
  const bool has_run = run_detector_.HasRun();
  if (!memory_) RestIfStill(has_run);
  if (!has_run || InodeToLookFor() == 0) return;
  const std::string signature = SignatureOfProgram(pid_);
  if (std::exchange(program_signature_, signature) != signature) CheckProgram();
}

// A host has hundreds of processes that do not run for minutes, and a pass costs fifty times as
// much as this look at the clock. Triggers, and the JDK's events, come without the process running.
void LiveStream::RestIfStill(bool has_run) {
  constexpr int kPollsBeforeRest = 3;
  still_polls_ = has_run ? 0 : std::min(still_polls_ + 1, kPollsBeforeRest);
  const bool rests = still_polls_ == kPollsBeforeRest && settings_.triggers.empty() &&
                     settings_.jdk_events.empty();
  if (rests) {
    const model::Nanos now = model::Now();
    for (const auto& feature : features_) feature->PollAtRest(now);
  }
  recorder_.SetResting(rests);
}

void LiveStream::ReadMessages() {
  // A limit, so that one talkative agent cannot keep the loop to itself.
  for (int count = 0; count < 256; ++count) {
    const wire::Message message = wire::ReceiveMessage(socket_->descriptor.get());
    const Descriptor descriptor(message.descriptor);
    if (message.hung_up) HangUp();
    if (message.text.empty()) return;
    const wire::from_agent::Message decoded = wire::from_agent::Decode(message.text);
    const auto* const done = std::get_if<wire::from_agent::Done>(&decoded);
    const auto* const refused = std::get_if<wire::from_agent::Refused>(&decoded);
    if (done == nullptr && refused == nullptr) {
      for (const auto& feature : features_) feature->Receive(decoded, descriptor);
    } else if (!waiting_.empty()) {
      const std::shared_ptr<OnAnswer> on_answer = std::move(waiting_.front());
      waiting_.pop_front();
      Deliver(*on_answer, done != nullptr ? Answer{"", TakeStatus(done->status)}
                                          : Answer{std::string(refused->reason)});
    }
  }
}

// The agent closes its socket by ending, by exec, to go to another daemon, or to go on without its
// thread.
void LiveStream::HangUp() {
  socket_watch_.reset();
  {
    const std::lock_guard lock(socket_->mutex);
    socket_->descriptor = Descriptor();
  }
  for (const auto& on_answer : std::exchange(waiting_, {})) {
    Deliver(*on_answer,
            {is_threadless()
                 ? fmt::format("the agent in process {} has just stepped back; try again", pid_)
                 : fmt::format("process {} has just ended", pid_)});
  }
  if (is_threadless()) return;
  if (is_detached()) return End();  // The agent has left, and no end of the process is awaited.
  loop_.After(kTimeToDie, [weak = weak_from_this()] {
    const auto self = weak.lock();
    if (self && !self->has_agent() && !self->is_threadless()) self->End();
  });
}

void LiveStream::End(Phase phase) {
  if (std::exchange(is_ending_, true)) return;
  on_ending_();
  pidfd_watch_.reset();
  on_threadless_ = nullptr;
  if (has_agent()) ReadMessages();
  if (has_agent()) HangUp();
  for (const auto& feature : features_) {
    try {
      feature->End(phase);
    } catch (const std::exception& error) {
      LogWarning("a feature of the daemon failed", {{"pid", pid_}, {"cause", error.what()}});
    }
  }
  recorder_.End(model::Now(), phase,
                [&loop = loop_, on_ended = on_ended_] { loop.Post(on_ended); });
}

std::vector<std::string> LiveStream::TakeStatus(std::string_view status) {
  auto [options, rest] = SplitAt('\n', status);
  settings::ApplyOptions(options, settings_);
  repository_.SetSettings(id_, settings::FormatSettings(settings_), !memory_ && !is_detached_);
  if (std::exchange(labels_, settings_.labels) != settings_.labels) {
    repository_.SetLabels(id_, labels_);
    recorder_.Relabel(labels_);
  }
  std::vector<std::string> notices;
  for (const auto& feature : features_) {
    feature->Configure(is_detached() ? nullptr : &settings_);
    std::ranges::move(feature->TakeNotices(), std::back_inserter(notices));
  }
  has_begun_ = true;
  RestIfStill(true);
  for (; !rest.empty(); rest = SplitAt('\n', rest).second) {
    notices.emplace_back(SplitAt('\n', rest).first);
  }
  return notices;
}

void LiveStream::Ask(Request request, std::string_view options, OnAnswer on_answer) {
  if (level() != wire::Level::kFull) return on_answer(AnswerForAgent(request, options));
  const std::string message = request == Request::kSet ? Encode(wire::from_daemon::Set{options})
                              : request == Request::kResume
                                  ? Encode(wire::from_daemon::Resume{options})
                                  : Encode(wire::from_daemon::Detach{});
  if (!wire::SendMessage(socket_->descriptor.get(), message)) {
    return on_answer({fmt::format("the agent in process {} is not listening; try again", pid_)});
  }
  const auto waiting = waiting_.emplace_back(std::make_shared<OnAnswer>(std::move(on_answer)));
  if (const auto stat = ProcessStat::Read(pid_); stat && stat->state() == 'T') {
    return Deliver(
        *waiting,
        {"", {fmt::format("process {} is stopped; this takes effect when it continues", pid_)}});
  }
  loop_.After(kAnswerTimeout, [waiting, pid = pid_] {
    Deliver(*waiting,
            {fmt::format("process {} does not answer; this takes effect when it runs again", pid)});
  });
}

LiveStream::Answer LiveStream::AnswerForAgent(Request request, std::string_view options) {
  const settings::Settings settings_before = settings_;
  if (std::string error = settings::ApplyOptions(options, settings_); !error.empty())
    return {error};
  std::string unwatchable;
  for (const std::string& pattern : PatternsForAgent(settings_)) {
    if (std::ranges::count(PatternsForAgent(settings_before), pattern) != 0) continue;
    unwatchable = fmt::format(
        "'{}' cannot be watched, since process {} is sampled from outside; "
        "triggers on cpu, rss and deadlock work there",
        pattern, pid_);
  }
  // An attach goes on, since samples are better than nothing.
  if (request == Request::kSet && !unwatchable.empty()) {
    settings_ = settings_before;
    return {unwatchable};
  }
  const bool was_detached = is_detached();
  if (request != Request::kSet) SetDetached(request == Request::kDetach);
  try {
    Answer answer{"", TakeStatus("")};
    if (!unwatchable.empty()) answer.notices.push_back(unwatchable);
    return answer;
  } catch (const Error& error) {
    settings_ = settings_before;
    SetDetached(was_detached);
    const bool is_sampled = has_begun_ && !was_detached;
    repository_.SetSettings(id_, settings::FormatSettings(settings_), is_sampled);
    if (!is_sampled) End();
    return {error.what()};
  }
}

void LiveStream::Describe(control::Stream& message) {
  for (const auto& feature : features_) feature->Describe(message);
  if (!memory_ || !repository_.IsBehind(id_)) return;
  for (const wire::LossCounter& counter : memory_->header().losses) {
    const uint64_t reported = counter.events_reported.settled;
    message.set_dropped(message.dropped() + counter.events - reported);
  }
}

void LiveStream::Flush(const control::Flush& request,
                       std::function<void(const Flushed&, control::Stream&)> done) {
  const auto threads = std::make_shared<control::Stream>();
  FlushOrder order{[&loop = loop_, threads, done = std::move(done)](const Flushed& flushed) {
    loop.Post([done, threads, flushed] { done(flushed, *threads); });
  }};
  if (request.dump_threads()) order.threads_wanted_since = model::Now();
  order.wants_holders = request.find_holders();
  if (request.list_threads() && !is_detached()) {
    order.visit = [threads, pid = pid_, memory = memory_,
                   settings = settings_](Definitions& known) {
      DescribeThreads(pid, memory.get(), settings, known, *threads);
    };
  }
  recorder_.Flush(std::move(order));
}

}  // namespace tailfin::daemon
