#include "agent/core/link.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/signalfd.h>

#include "agent/core/daemon_socket.hpp"
#include "agent/core/hazards.hpp"
#include "agent/platform/os_threads.hpp"
#include "agent/platform/own_descriptors.hpp"
#include "agent/platform/signal_mask.hpp"
#include "common/process/sandbox/call_trial.hpp"
#include "format/wire/link.hpp"

namespace tailfin::agent {
namespace {

constexpr int64_t kMillisecond = 1'000'000;
constexpr int64_t kConnectInterval = 200 * kMillisecond;
constexpr int64_t kLastThreadCheckInterval = 1000 * kMillisecond;
constexpr size_t kMaxNotices = 16;
// Linux never raises it and programs do not use it, so the link thread takes nobody's signal.
constexpr int kWakeSignal = SIGSTKFLT;

}  // namespace

bool Link::CopySettingsInChild(settings::Settings& settings) const {
  const Inheritance& inheritance = *inheritance_.load(std::memory_order_acquire);
  settings = inheritance.settings;
  return !inheritance.detached;
}

void Link::PublishSettings() {
  delete inheritance_.exchange(new Inheritance{settings_, detached_}, std::memory_order_release);
}

std::string Link::StartThread(const settings::Settings& settings, const std::string& notice,
                              StartMode mode) {
  settings_ = settings;
  first_notice_ = notice;
  detached_ = mode == StartMode::kAttach;  // Until the daemon has answered.
  PublishSettings();
  // With one thread, registering is instant; with more it takes 10 ms, and so is left for later.
  register_barrier_at_ = HasOnlyEverHadOneThread() && RegisterForBarrier()
                             ? 0
                             : wire::SteadyNow() + 1000 * kMillisecond;
  sem_init(&answered_, 0, 0);
  Request request{"", mode};
  request_.store(&request, std::memory_order_release);
  const auto run = [](void* link) -> void* {
    static_cast<Link*>(link)->Run();
    return nullptr;
  };
  errno = StartOwnThread(thread_.emplace(), run, this);
  if (errno != 0) {
    thread_.reset();
    return Failure("the agent cannot start its thread");
  }
  while (sem_wait(&answered_) != 0) {
  }
  return request.error;
}

std::string Link::Ask(std::string_view options, StartMode mode) {
  Request request{options, mode};
  request_.store(&request, std::memory_order_release);
  Wake();
  while (sem_wait(&answered_) != 0) {
  }
  return request.error;
}

Stream* Link::EndThread(Ending ending) {
  if (!thread_) return nullptr;
  const pid_t id = thread_id_;
  Request request{"", StartMode::kLaunch, {}, ending};
  request_.store(&request, std::memory_order_release);
  Wake();
  pthread_join(*std::exchange(thread_, std::nullopt), nullptr);
  thread_id_ = 0;
  // The loop pauses once more after the thread's id is gone, because the kernel counts the thread
  // as part of the process for a moment longer.
  for (bool lives = true; lives; usleep(100)) lives = tgkill(pid_, id, 0) == 0;
  return std::exchange(stream_, nullptr);
}

// The daemon reads the level in the header when it sees the socket close.
void Link::Leave(Ending ending) {
  if (recording_) {
    for (Component* part = components; part != nullptr; part = part->next) part->Stop();
    if (ending == Ending::kKeepsStream) stream_->header().level = wire::Level::kSampling;
  }
  if (!recording_ || ending == Ending::kEndsStream) Stream::SetLive(nullptr);
  recording_ = false;
  if (stream_ != nullptr) stream_->CloseDescriptor();
  Disconnect();
}

void Link::Wake() const {
  if (const pid_t id = thread_id_; id != 0) tgkill(pid_, id, kWakeSignal);
}

// Gives what went wrong, or nothing.
std::string Link::TakeOwnDescriptors() {
  const auto may_unshare = [] {
    return !HasSeccompFilter() || sandbox::AllowsAgent(sandbox::TryCalls(std::array{SYS_unshare}));
  };
  if (!LeaveHostsDescriptors(may_unshare)) {
    return Failure("the agent's thread needs close_range, of Linux 5.9, or else unshare");
  }
  // Descriptors 0 to 2 are filled, so that no library takes one of ours for a standard stream.
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) open("/", O_PATH);
  sigset_t wake;
  sigemptyset(&wake);
  sigaddset(&wake, kWakeSignal);
  wake_fd_ = signalfd(-1, &wake, SFD_NONBLOCK);
  return wake_fd_ < 0 ? Failure("the agent cannot make a signalfd") : "";
}

void Link::Run() {
  BecomeOwnThread(wire::kLinkThreadName);
  std::string defect = TakeOwnDescriptors();
  thread_id_ = gettid();
  if (!defect.empty()) {
    request_.exchange(nullptr, std::memory_order_acquire)->error = std::move(defect);
    sem_post(&answered_);
    return;
  }
  do {
    if (Request* request = request_.exchange(nullptr, std::memory_order_acquire)) {
      if (request->ending) return Leave(*request->ending);
      Answer(*request);
    }
    Wait();
  } while (!IsLastThread());
}

// True if the host's threads have all ended without passing a hook, as by an inline system call.
// The process then ends with this thread, and must have the status that it would have had.
bool Link::IsLastThread() {
  if (wire::SteadyNow() < next_last_thread_check_) return false;
  next_last_thread_check_ = wire::SteadyNow() + kLastThreadCheckInterval / 2;
  const std::optional<int> status = CountThreads() == 2 ? ExitStatusOfMainThread() : std::nullopt;
  if (!status || CountThreads() != 2) return false;
  if (*status != 0) _exit(*status);
  return true;
}

void Link::Wait() {
  const bool seeks_daemon = socket_ < 0 && !detached_;
  int64_t deadline = wire::SteadyNow() + kLastThreadCheckInterval;
  if (seeks_daemon) deadline = std::min(deadline, next_connect_);
  if (recording_) deadline = std::min(deadline, next_tick_);
  const timespec timeout = wire::ToTimespec(std::max<int64_t>(deadline - wire::SteadyNow(), 0));
  pollfd watched[] = {{wake_fd_, POLLIN, 0}, {socket_, POLLIN, 0}};
  // It fails at once if somebody has lowered the process's limit on descriptors to 1 or less.
  if (ppoll(watched, std::size(watched), &timeout, nullptr) < 0 && errno == EINVAL) usleep(100'000);

  signalfd_siginfo signal;
  const bool woken = watched[0].revents != 0 && read(wake_fd_, &signal, sizeof signal) > 0;
  if (watched[1].revents != 0) ReadMessages();
  if (seeks_daemon && wire::SteadyNow() >= next_connect_ && Connect().empty() && !recording_)
    Configure();
  if (recording_ && (woken || wire::SteadyNow() >= next_tick_)) Tick(woken);
}

void Link::Tick(bool woken) {
  const int64_t own_cpu = wire::ReadNanos(CLOCK_THREAD_CPUTIME_ID);
  const int64_t host_cpu = wire::ReadNanos(CLOCK_PROCESS_CPUTIME_ID) - own_cpu;
  if (woken || host_cpu - host_cpu_at_tick_ >= kMillisecond) {
    host_cpu_at_tick_ = host_cpu;
    for (Component* part = components; part != nullptr; part = part->next) part->Tick();
    stream_->threads().Reap();
  }
  // Ticks cost more with many threads, and then come less often: at most 0.2% of a core.
  const int64_t cost = wire::ReadNanos(CLOCK_THREAD_CPUTIME_ID) - own_cpu;
  const int64_t usual = (std::exchange(tick_soon_, false) ? 10 : 100) * kMillisecond;
  next_tick_ = wire::SteadyNow() + std::clamp(500 * cost, usual, 2000 * kMillisecond);

  if (register_barrier_at_ > 0 && wire::SteadyNow() >= register_barrier_at_) {
    register_barrier_at_ = RegisterForBarrier() ? 0 : -1;
    stream_->header().takes_expedited_barrier = register_barrier_at_ == 0;
  }
}

void Link::Answer(Request& request) {
  const bool was_detached = detached_;
  request.error = Change(request.options);
  if (request.error.empty()) {
    detached_ = false;
    if (socket_ >= 0) ReadMessages();  // Finds out if the daemon is still there.
    const std::string error = socket_ < 0 ? Connect() : "";
    if (request.mode == StartMode::kAttach) request.error = error;
  }
  // A failed attach leaves the process as it was.
  if (!request.error.empty()) detached_ = was_detached || stream_ == nullptr;
  const bool records = request.error.empty() && stream_ != nullptr;
  const bool answers_first = request.mode == StartMode::kAttach;
  PublishSettings();
  if (records) Stream::SetLive(stream_);
  if (answers_first) sem_post(&answered_);
  if (records) Configure();
  if (!answers_first) sem_post(&answered_);
}

void Link::ReadMessages() {
  for (;;) {
    const wire::Message message = wire::ReceiveMessage(socket_);
    if (message.hung_up) Disconnect();
    if (message.text.empty()) return;
    Handle(wire::from_daemon::Decode(message.text));
    if (message.descriptor >= 0) close(message.descriptor);
    if (socket_ < 0) return;
  }
}

void Link::Handle(const wire::from_daemon::Message& message) {
  if (std::holds_alternative<wire::from_daemon::Detach>(message)) {
    Detach();
    Reply("");
  } else if (const auto* const set = std::get_if<wire::from_daemon::Set>(&message)) {
    Reply(ApplyDaemonsOptions(set->options, false));
  } else if (const auto* const resume = std::get_if<wire::from_daemon::Resume>(&message)) {
    Reply(ApplyDaemonsOptions(resume->options, true));
  } else {
    for (Component* part = components; part != nullptr; part = part->next) part->Receive(message);
  }
}

void Link::Reply(const std::string& error) const {
  error.empty() ? Send(wire::from_agent::Done{Status()}) : Send(wire::from_agent::Refused{error});
}

std::string Link::ApplyDaemonsOptions(std::string_view options, bool resumes) {
  const settings::Settings earlier = settings_;
  const bool was_detached = detached_;
  std::string error = Change(options);
  if (!error.empty() || (detached_ && !resumes)) return error;
  detached_ = false;
  // Settings that are in force already are not this request's fault.
  if (settings::FormatSettings(earlier) != settings::FormatSettings(settings_)) refusal_ = &error;
  Configure();
  refusal_ = nullptr;
  if (error.empty()) return "";
  settings_ = earlier;
  was_detached ? Detach() : Configure();
  return error;
}

std::string Link::Change(std::string_view options) {
  settings::Settings changed = settings_;
  if (std::string error = settings::ApplyOptions(options, changed); !error.empty()) return error;
  changed.home = Absolute(changed.home);
  if (stream_ != nullptr && changed.home != settings_.home) {
    pollfd daemon{socket_, POLLRDHUP, 0};
    if (recording_ && socket_ >= 0 && poll(&daemon, 1, 0) == 0) {
      return DescribeOtherDaemon(settings_.home);
    }
    // Another repository gets a stream of its own.
    Detach();
    Disconnect();
    stream_->CloseDescriptor();
    std::exchange(stream_, nullptr)->Retire(false);
  }
  if (stream_ != nullptr && changed.buffer_size != settings_.buffer_size) {
    return "--buffer is fixed once recording has begun; restart the process to change it";
  }
  settings_ = std::move(changed);
  PublishSettings();
  return "";
}

std::string Link::Connect() {
  next_connect_ = wire::SteadyNow() + kConnectInterval;
  const bool chooses_home = settings_.home.empty();
  socket_ = ConnectToDaemon(settings_.home);
  if (chooses_home && socket_ >= 0) PublishSettings();
  std::string error;
  if (socket_ < 0) {
    error = DescribeMissingDaemon(settings_.home);
  } else if (stream_ == nullptr && (stream_ = Stream::Create(settings_.buffer_size)) == nullptr) {
    error = errno == ENOBUFS ? DescribeLackOfMemory("its buffer")
                             : Failure("the process cannot have memory for its buffer") +
                                   "; try a smaller --buffer";
    Send(wire::from_agent::Refused{error});
    next_connect_ = wire::SteadyNow() + 300 * kConnectInterval;
  } else {
    stream_->header().takes_expedited_barrier = register_barrier_at_ == 0;
    if (!Send(wire::from_agent::Hello{Status()}, stream_->descriptor()))
      error = Failure("cannot greet the daemon");
  }
  if (!error.empty()) Disconnect();
  return error;
}

void Link::Disconnect() {
  if (socket_ >= 0) close(std::exchange(socket_, -1));
}

void Link::Configure() {
  notices_.clear();
  stream_->wait_when_full = settings_.wait_when_full;
  stream_->header().is_detached = false;
  Stream::SetLive(stream_);
  recording_ = true;
  PublishSettings();
  if (!first_notice_.empty()) Notify(first_notice_);
  for (Component* part = components; part != nullptr; part = part->next) part->Configure(settings_);
  next_tick_ = wire::SteadyNow() + 10 * kMillisecond;
}

void Link::Detach() {
  if (recording_) {
    for (Component* part = components; part != nullptr; part = part->next) part->Stop();
  }
  Stream::SetLive(nullptr);
  stream_->header().is_detached = true;
  recording_ = false;
  detached_ = true;
  notices_.clear();
  PublishSettings();
}

std::string Link::Status() const { return FormatStatus(settings_, notices_); }

bool Link::Send(const wire::from_agent::Message& message, int descriptor) const {
  return socket_ >= 0 && SendOn(socket_, message, descriptor);
}

void Link::Fail(const std::string& message) {
  if (refusal_ == nullptr) return Notify(message);
  if (refusal_->empty()) *refusal_ = message;
}

void Link::Notify(const std::string& message) {
  if (notices_.size() == kMaxNotices ||
      std::count(notices_.begin(), notices_.end(), message) != 0) {
    return;
  }
  notices_.push_back(message);
  RecordNotice(message);
}

}  // namespace tailfin::agent
