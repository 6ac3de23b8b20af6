#include "agent/core/link.hpp"

#include <dlfcn.h>
#include <linux/close_range.h>
#include <linux/membarrier.h>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/single_threaded.h>

#include <cstring>
#include <memory>

#include "agent/core/daemon_socket.hpp"
#include "agent/core/signal_mask.hpp"
#include "format/wire/link.hpp"

namespace tailfin::agent {
namespace {

constexpr int64_t kMillisecond = 1'000'000;
constexpr int64_t kConnectInterval = 200 * kMillisecond;
constexpr size_t kMaxNotices = 16;
// Linux never raises it and programs do not use it, so the link thread takes nobody's signal.
constexpr int kWakeSignal = SIGSTKFLT;
constexpr const char* kStranded = "the process was forked while the loader's lock was held";

std::string Failure(const std::string& action) { return action + ": " + strerrordesc_np(errno); }

sigset_t WakeSignalSet() {
  sigset_t wake;
  sigemptyset(&wake);
  sigaddset(&wake, kWakeSignal);
  return wake;
}

bool RegisterForBarrier() {
  return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0) == 0;
}

// glibc ends the process when its count of threads reaches zero, as after pthread_exit in main.
// Taking the link thread off that count keeps it from holding the process open.
void AddToThreadCount(int change) {
  static auto* const count = static_cast<unsigned*>(dlsym(RTLD_DEFAULT, "__nptl_nthreads"));
  if (count != nullptr) __atomic_add_fetch(count, change, __ATOMIC_SEQ_CST);
}

// The process may later change its working folder.
std::string Absolute(const std::string& path) {
  const std::unique_ptr<char, decltype(&free)> absolute(realpath(path.c_str(), nullptr), free);
  return absolute ? absolute.get() : path;
}

}  // namespace

Link::Link(wire::Settings settings, bool detached)
    : settings_(std::move(settings)), detached_(detached) {
  sem_init(&answered_, 0, 0);
  PublishSettings();
}

Link* Link::MakeSuccessor() const {
  const Legacy& legacy = *legacy_.load(std::memory_order_acquire);
  return legacy.detached ? nullptr : new Link(legacy.settings, false);
}

void Link::PublishSettings() {
  delete legacy_.exchange(new Legacy{settings_, detached_}, std::memory_order_release);
}

std::string Link::Ask(std::string_view options, StartMode mode) {
  if (pid_ != getpid()) return "this process was forked without glibc's fork, so it cannot record";
  Request request{options, mode, {}};
  request_.store(&request, std::memory_order_release);
  if (has_thread_) {
    Wake();
  } else if (std::string error = StartThread(); !error.empty()) {
    request_ = nullptr;
    return error;
  }
  while (sem_wait(&answered_) != 0) {
  }
  return request.error;
}

bool Link::EndThread() {
  if (pid_ != getpid() || !has_thread_) return false;
  const pid_t id = thread_id_;
  Request request{"", StartMode::kLaunch, {}, true};
  request_.store(&request, std::memory_order_release);
  Wake();
  while (sem_wait(&answered_) != 0) {
  }
  if (!request.error.empty()) return false;
  has_thread_ = false;
  // One more pause follows its end, since its id goes a moment before its place in the process.
  for (bool lives = true; lives; usleep(100)) lives = tgkill(pid_, id, 0) == 0;
  return !detached_;
}

// The thread's descriptors go with it.
void Link::Leave() {
  const bool was_detached = detached_;
  if (stream_ != nullptr) Detach();
  detached_ = was_detached;
  PublishSettings();
  Disconnect();
  stream_ = nullptr;
  thread_id_ = 0;
  AddToThreadCount(1);
  sem_post(&answered_);
}

void Link::Wake() const {
  if (const pid_t id = thread_id_; id != 0) tgkill(pid_, id, kWakeSignal);
}

std::string Link::StartThread() {
  // With one thread, registering is instant; with more it takes 10 ms, and so is left for later.
  register_barrier_at_ = __libc_single_threaded != 0 && RegisterForBarrier()
                             ? 0
                             : wire::SteadyNow() + 1000 * kMillisecond;
  sigset_t all;
  sigfillset(&all);
  const SignalsBlocked inherited(all);
  pthread_t thread;
  const auto run = [](void* link) -> void* {
    static_cast<Link*>(link)->Run();
    return nullptr;
  };
  errno = pthread_create(&thread, nullptr, run, this);
  if (errno != 0) return Failure("the agent cannot start its thread");
  pthread_detach(thread);
  AddToThreadCount(-1);
  has_thread_ = true;
  return "";
}

// Gives what went wrong, or nothing.
std::string Link::TakeOwnDescriptors() {
  if (syscall(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) != 0) {
    return Failure("the agent needs close_range, of Linux 5.9");
  }
  // Nothing of ours may get a number that a library takes for a standard stream.
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) open("/", O_PATH);
  const sigset_t wake = WakeSignalSet();
  wake_fd_ = signalfd(-1, &wake, SFD_NONBLOCK);
  return wake_fd_ < 0 ? Failure("the agent cannot make a signalfd") : "";
}

void Link::RefuseForever(const std::string& defect) {
  const sigset_t wake = WakeSignalSet();
  for (;;) {
    if (Request* request = request_.exchange(nullptr, std::memory_order_acquire)) {
      request->error = defect;
      sem_post(&answered_);
    }
    sigwaitinfo(&wake, nullptr);
  }
}

void Link::Run() {
  prctl(PR_SET_NAME, wire::kLinkThreadName);
  const std::string defect = TakeOwnDescriptors();
  thread_id_ = gettid();
  if (!defect.empty()) RefuseForever(defect);
  for (;;) {
    if (Request* request = request_.exchange(nullptr, std::memory_order_acquire)) {
      if (request->ends_thread) return Leave();
      Answer(*request);
    }
    Wait();
  }
}

void Link::Wait() {
  const bool seeks_daemon = socket_ < 0 && !detached_;
  int64_t deadline = INT64_MAX;
  if (seeks_daemon) deadline = next_connect_;
  if (recording_) deadline = std::min(deadline, next_tick_);
  const timespec timeout = wire::ToTimespec(std::max<int64_t>(deadline - wire::SteadyNow(), 0));
  pollfd watched[] = {{wake_fd_, POLLIN, 0}, {socket_, POLLIN, 0}};
  ppoll(watched, std::size(watched), deadline == INT64_MAX ? nullptr : &timeout, nullptr);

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

// It cannot record, but its stream can say so.
void Link::ReportStranded(Request& request) {
  if (!detached_ && Connect().empty()) Send(std::string("lost ") + kStranded, -1);
  if (stream_ != nullptr) Detach();
  detached_ = true;
  PublishSettings();
  request.error = kStranded;
  sem_post(&answered_);
}

void Link::Answer(Request& request) {
  if (is_stranded_) return ReportStranded(request);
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
    const auto [word, argument] = wire::SplitAt(' ', message.text);
    if (word == "detach") {
      Detach();
      Send("ok " + Status(), -1);
    } else if (word == "set" || word == "resume") {
      const std::string error = Obey(argument, word == "resume");
      Send(error.empty() ? "ok " + Status() : "error " + error, -1);
    } else {
      for (Component* part = components; part != nullptr; part = part->next) {
        part->Receive(word, argument, message.descriptor);
      }
    }
    if (message.descriptor >= 0) close(message.descriptor);
    if (socket_ < 0) return;
  }
}

std::string Link::Obey(std::string_view options, bool resumes) {
  if (is_stranded_) return std::string(kStranded) + "; use `tailfin attach --outside`";
  const wire::Settings earlier = settings_;
  const bool was_detached = detached_;
  std::string error = Change(options);
  if (!error.empty() || (detached_ && !resumes)) return error;
  detached_ = false;
  // Settings that are in force already are not this request's fault.
  if (wire::FormatSettings(earlier) != wire::FormatSettings(settings_)) refusal_ = &error;
  Configure();
  refusal_ = nullptr;
  if (error.empty()) return "";
  settings_ = earlier;
  was_detached ? Detach() : Configure();
  return error;
}

std::string Link::Change(std::string_view options) {
  wire::Settings changed = settings_;
  if (std::string error = wire::ApplyOptions(options, changed); !error.empty()) return error;
  changed.home = Absolute(changed.home);
  if (stream_ != nullptr && changed.home != settings_.home) {
    pollfd daemon{socket_, POLLRDHUP, 0};
    if (recording_ && socket_ >= 0 && poll(&daemon, 1, 0) == 0) {
      return "the daemon in " + settings_.home + " records it already; use that TAILFIN_HOME";
    }
    // Another repository gets a stream of its own.
    Detach();
    Disconnect();
    close(stream_->descriptor());
    stream_ = nullptr;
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
  socket_ = settings_.home.empty() ? ChooseHome() : ConnectToDaemon(settings_.home);
  std::string error;
  if (socket_ < 0) {
    error = Failure("the process cannot reach the daemon in " + settings_.home);
  } else if (stream_ == nullptr && (stream_ = Stream::Create(settings_.buffer_size)) == nullptr) {
    error = Failure("the process cannot have memory for its buffer") + "; try a smaller --buffer";
    Send("error " + error, -1);
    next_connect_ = wire::SteadyNow() + 300 * kConnectInterval;
  } else {
    stream_->header().takes_expedited_barrier = register_barrier_at_ == 0;
    if (!Send("hello " + Status(), stream_->descriptor()))
      error = Failure("cannot greet the daemon");
  }
  if (!error.empty()) Disconnect();
  return error;
}

// The choice lasts, since a daemon that starts again goes back to the streams that it had.
int Link::ChooseHome() {
  if (own_home == nullptr) return -1;
  for (const char* home : {own_home->c_str(), wire::kSystemHome}) {
    const int socket = ConnectToDaemon(home);
    if (socket < 0) continue;
    settings_.home = Absolute(home);
    PublishSettings();
    return socket;
  }
  return -1;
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
  if (startup_notice != nullptr) Notify(*startup_notice);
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

std::string Link::Status() const {
  std::string status = wire::FormatSettings(settings_);
  std::replace(status.begin(), status.end(), '\n', ' ');
  for (const std::string& notice : notices_) status.append("\n").append(notice);
  return status;
}

bool Link::Send(std::string_view message, int descriptor) const {
  return socket_ >= 0 &&
         wire::SendMessage(socket_, message.substr(0, wire::kMaxMessageSize), descriptor);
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
