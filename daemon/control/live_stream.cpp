#include "daemon/control/live_stream.hpp"

#include <fmt/core.h>

#include "common/base/error.hpp"
#include "common/process/procfs.hpp"
#include "common/settings/probed_methods.hpp"
#include "daemon/control/agent_mappings.hpp"
#include "daemon/features/triggers/thread_states.hpp"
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

LiveStream::LiveStream(EventLoop& loop, Repository& repository, const StoredStream& stream,
                       std::shared_ptr<Hub> hub, const Observer::Subject& subject,
                       bool keeps_journal)
    : loop_(loop),
      repository_(repository),
      id_(stream.identity.process.stream),
      pid_(static_cast<pid_t>(stream.identity.process.pid)),
      owner_(stream.identity.owner),
      hub_(std::move(hub)),
      program_(subject.program),
      pidfd_(subject.pidfd),
      memory_(subject.memory),
      observer_(std::make_shared<Observer>(files_, hub_, subject)),
      contributors_(MakeContributors({pid_, pidfd_, memory_, MakeSender(), inspector_, &repository,
                                      &stream, pulse_, observer_},
                                     files_)),
      recorder_(repository, stream, keeps_journal, memory_, contributors_),
      watcher_(std::make_shared<Watcher>(
          loop, repository, Watcher::Subject{id_, pid_, pidfd_, memory_}, recorder_, *inspector_)) {
  if (!stream.settings.empty()) TakeStatus(stream.settings);
}

Inspector::SendToAgent LiveStream::MakeSender() const {
  return [socket = socket_](std::string_view message, int descriptor) {
    const std::lock_guard lock(socket->mutex);
    return wire::SendMessage(socket->descriptor.get(), message, descriptor);
  };
}

void LiveStream::Start(std::function<void()> on_ended) {
  on_ended_ = std::move(on_ended);
  watcher_->Start();
  PollSoon();
  if (*pidfd_) pidfd_watch_ = loop_.Watch(pidfd_->get(), [this] { CatchUp(); });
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

void LiveStream::Begin(const settings::Settings& settings, bool is_detached) {
  settings_ = settings;
  SetDetached(is_detached);
  TakeStatus("");
  CatchUp();
}

void LiveStream::NoteOutdatedAgent() {
  if (std::exchange(has_outdated_agent_, true) || is_ending_) return;
  observer_->Notify(
      "the agent is from an older version of Tailfin, so the process is only sampled from outside; "
      "restart it");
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
  if (has_agent()) ReadMessages();
  const bool has_ended = !*pidfd_ || IsReadable(*pidfd_);
  if (has_ended) hub_->Flush(*program_);  // An exec may have come first.
  if (program_->state == Program::State::kReplaced) return End(Moment::kReplaced);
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
  if (inode != 0 && !MayMapMemory(pid_, inode)) End(Moment::kReplaced);
}

void LiveStream::PollSoon() {
  loop_.After(model::kSecond, [weak = weak_from_this()] {
    const auto self = weak.lock();
    if (!self || self->is_ending_) return;
    self->PollSoon();
    // A forked child may have stored its first interval after we gave ours.
    if (self->has_begun_) self->observer_->OrderSamples();
    if (self->InodeToLookFor() == 0) return;
    const std::string signature = SignatureOfProgram(self->pid_);
    if (std::exchange(self->program_signature_, signature) != signature) self->CheckProgram();
  });
}

void LiveStream::ReadMessages() {
  // A limit, so that one talkative agent cannot keep the loop to itself.
  for (int count = 0; count < 256; ++count) {
    const wire::Message message = wire::ReceiveMessage(socket_->descriptor.get());
    const Descriptor descriptor(message.descriptor);
    if (message.hung_up) HangUp();
    if (message.text.empty()) return;
    const auto [word, argument] = SplitAt(' ', message.text);
    if (word != "ok" && word != "error") {
      for (const auto& contributor : contributors_)
        contributor->Receive(word, argument, descriptor);
    } else if (!waiting_.empty()) {
      const std::shared_ptr<OnAnswer> on_answer = std::move(waiting_.front());
      waiting_.pop_front();
      Deliver(*on_answer,
              word == "ok" ? Answer{"", TakeStatus(argument)} : Answer{std::string(argument)});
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

void LiveStream::End(Moment moment) {
  if (std::exchange(is_ending_, true)) return;
  pidfd_watch_.reset();
  on_threadless_ = nullptr;
  if (has_agent()) ReadMessages();
  if (has_agent()) HangUp();
  watcher_->End(moment, observer_->FindFatalSignal());
  recorder_.End(model::Now(), moment,
                [&loop = loop_, on_ended = on_ended_] { loop.Post(on_ended); });
}

std::vector<std::string> LiveStream::TakeStatus(std::string_view status) {
  auto [options, rest] = SplitAt('\n', status);
  settings::ApplyOptions(options, settings_);
  repository_.SetSettings(id_, settings::FormatSettings(settings_), !memory_ && !is_detached_);
  std::vector<std::string> notices;
  for (const auto& contributor : contributors_) {
    contributor->Configure(is_detached() ? nullptr : &settings_);
    std::ranges::move(contributor->TakeNotices(), std::back_inserter(notices));
  }
  has_begun_ = true;
  if (!is_ending_) watcher_->Configure(is_detached() ? nullptr : &settings_);
  for (; !rest.empty(); rest = SplitAt('\n', rest).second) {
    notices.emplace_back(SplitAt('\n', rest).first);
  }
  return notices;
}

void LiveStream::Ask(const std::string& request, OnAnswer on_answer) {
  if (level() != wire::Level::kFull) return on_answer(AnswerForAgent(request));
  if (!wire::SendMessage(socket_->descriptor.get(), request)) {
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

LiveStream::Answer LiveStream::AnswerForAgent(std::string_view request) {
  const auto [word, options] = SplitAt(' ', request);
  const settings::Settings settings_before = settings_;
  if (std::string error = settings::ApplyOptions(options, settings_); !error.empty())
    return {error};
  std::string futile;
  for (const std::string& pattern : PatternsForAgent(settings_)) {
    if (std::ranges::count(PatternsForAgent(settings_before), pattern) != 0) continue;
    futile = fmt::format(
        "'{}' cannot be watched, since process {} is sampled from outside; "
        "triggers on cpu and rss work there",
        pattern, pid_);
  }
  // An attach goes on, since samples are better than nothing.
  if (word == "set" && !futile.empty()) {
    settings_ = settings_before;
    return {futile};
  }
  const bool was_detached = is_detached();
  if (word != "set") SetDetached(word == "detach");
  try {
    Answer answer{"", TakeStatus("")};
    if (!futile.empty()) answer.notices.push_back(futile);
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

void LiveStream::Flush(bool lists_threads,
                       std::function<void(const Flushed&, control::Stream&)> done) {
  const auto threads = std::make_shared<control::Stream>();
  FlushOrder order{[&loop = loop_, threads, done = std::move(done)](const Flushed& flushed) {
    loop.Post([done, threads, flushed] { done(flushed, *threads); });
  }};
  if (lists_threads && !is_detached()) {
    order.visit = [threads, pid = pid_, memory = memory_,
                   settings = settings_](Definitions& known) {
      DescribeThreads(pid, memory.get(), settings, known, *threads);
    };
  }
  recorder_.Flush(std::move(order));
}

}  // namespace tailfin::daemon
