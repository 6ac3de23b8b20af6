#include "agent/levels/level.hpp"

#include <link.h>
#include <pthread.h>
#include <sys/mman.h>

#include <optional>
#include <utility>

#include "agent/core/agent.hpp"
#include "agent/core/daemon_socket.hpp"
#include "agent/core/link.hpp"
#include "agent/core/thread_end.hpp"
#include "agent/crash/fatal_signal.hpp"
#include "agent/levels/last_cpu_time.hpp"
#include "agent/levels/light_levels.hpp"
#include "agent/levels/load_mode.hpp"
#include "agent/levels/thread_life.hpp"
#include "agent/native/modules.hpp"
#include "agent/platform/fork_lock.hpp"
#include "agent/platform/hook_table.hpp"
#include "agent/platform/os_threads.hpp"
#include "agent/platform/reserved_signal.hpp"
#include "agent/platform/signal_mask.hpp"
#include "agent/platform/signal_stack.hpp"
#include "agent/sampling/sampler.hpp"
#include "format/wire/levels.hpp"

namespace tailfin::agent {
namespace {

using wire::Hazard;
using wire::Level;

// Each is stored under the LevelLock, and loaded by hooks on any thread. None guards other data.
constinit std::atomic<Level> level{Level::kOutside};
constinit std::atomic<bool> has_own_events{false};
constinit std::atomic<bool> is_sandboxed{false};
constinit std::atomic<pid_t> own_process{0};

// The kernel zeroes this page in a child that has memory of its own, but not after vfork.
struct alignas(wire::kPageSize) ForkMarker {
  bool is_set;
};
constinit ForkMarker fork_marker{};

// The LevelLock guards these.
pthread_mutex_t level_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit LoadMode load_mode;
constinit settings::Settings* settings =
    nullptr;  // The link has newer ones while its thread lives.
constinit const std::string* startup_notice = nullptr;

// Holds `level_mutex` with the host's signals and cancellation blocked, so that neither can find
// the lock held by its own thread.
class LevelLock {
 public:
  LevelLock() {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
    pthread_mutex_lock(&level_mutex);
  }
  LevelLock(const LevelLock&) = delete;
  LevelLock& operator=(const LevelLock&) = delete;
  ~LevelLock() {
    pthread_mutex_unlock(&level_mutex);
    pthread_setcancelstate(cancel_state_, nullptr);
  }

 private:
  const ErrnoKept errno_kept_;
  const SignalsBlocked undisturbed_{kHostSignals};
  int cancel_state_ = 0;
};

// True in a child of vfork or of a raw system call, where no fork handler has run. The timers, the
// link thread and the holders of our locks are its parent's.
bool IsForkedWithoutHandlers() { return level >= Level::kSampling && own_process != getpid(); }

// True after vfork. Whatever such a child changed in memory would hold for its parent too.
bool SharesParentsMemory() { return fork_marker.is_set && own_process != getpid(); }

// This makes no system call. The id of a child's only thread is that of its process.
pid_t IdOfNewProcess() {
  clockid_t clock = 0;
  pthread_getcpuclockid(pthread_self(), &clock);
  return ~(clock >> 3);  // See CpuClockOf.
}

// If another thread held the loader's lock at the fork, nobody in the child will ever get it, and
// the link thread would keep the child waiting. So a separate thread tries the lock, and is
// abandoned if it hangs.
bool CanListModules() {
  const auto list = [](void* nothing) -> void* {
    dl_iterate_phdr([](dl_phdr_info*, size_t, void*) { return 1; }, nullptr);
    return nothing;
  };
  pthread_t prober{};
  if (StartOwnThread(prober, list, nullptr) != 0) return false;
  const timespec deadline = wire::ToTimespec(wire::SteadyNow() + 1'000'000'000);
  return pthread_clockjoin_np(prober, nullptr, CLOCK_MONOTONIC, &deadline) == 0;
}

// With no daemon yet, the agent is passive until one comes.
Level LevelOfSettings(const settings::Settings& wanted) {
  return wire::LevelFor(wanted, wanted.home.empty() || HasPassiveMark(wanted.home));
}

// True if the process was being recorded.
bool EndLink(Link::Ending ending) {
  Link& link = *Link::current;
  const Stream* const live = Stream::Live();
  if (live != nullptr && ending == Link::Ending::kEndsStream) NoteHandOver(*live);
  Stream* const stream = link.EndThread(ending);
  *settings = link.settings();
  const bool goes_on = stream != nullptr && stream->header().level == Level::kSampling;
  level = goes_on ? Level::kSampling : Level::kOutside;
  if (goes_on) ContinueSampling(*stream, *settings);
  if (!goes_on && stream != nullptr) stream->Retire(CountThreads() == 1);
  return !link.is_detached();
}

void EndAnyLevel() {
  if (level == Level::kFull) EndLink(Link::Ending::kEndsStream);
  level = Level::kOutside;
  EndLightLevel();
}

std::string BeginFull(const StartContext& start) {
  if (Link::current == nullptr) Link::current = new Link;
  Link& link = *Link::current;
  const StartMode mode = start.needs_daemon ? StartMode::kAttach : StartMode::kLaunch;
  return link.StartThread(*settings, start.notice, mode);
}

std::string BeginAt(Level target, const Allowance& allowance, const StartContext& start) {
  own_process = getpid();
  level = target;  // First, so that the hooks do not miss a thread that starts meanwhile.
  const bool takes_buffer = has_own_events && allowance.has_room_for_buffer;
  const size_t pool_size = takes_buffer ? settings->buffer_size : wire::kMinPoolSize;
  Stream::begins_with_program = start.is_starting;
  std::string error = target == Level::kFull       ? BeginFull(start)
                      : target == Level::kSampling ? BeginSampling(*settings, pool_size, start)
                                                   : BeginPassive(*settings, start);
  Stream::begins_with_program = false;
  if (!error.empty()) EndAnyLevel();
  return error;
}

// Raises the level from kOutside to the one that is asked for, or else to the lowest that the
// settings need, as far as the hazards allow.
std::string Begin(Allowance allowance, std::optional<Level> asked, StartContext start) {
  if (IsSignalStackCrowded()) allowance.hazard = Hazard::kSignal;
  if (allowance.hazard != Hazard::kNone) GiveUpSampling(allowance.hazard);
  if (startup_notice != nullptr) start.notice = *startup_notice;
  const Level needed = has_own_events ? Level::kFull : asked.value_or(LevelOfSettings(*settings));
  if (needed == Level::kFull) {
    std::string obstacle(allowance.reason);
    if (allowance.level == Level::kFull) {
      obstacle = BeginAt(Level::kFull, allowance, start);
      if (obstacle.empty() || start.needs_daemon) return obstacle;
    }
    start.notice = "the agent has no thread, so it records little but CPU samples: " + obstacle;
  }
  const bool has_daemon_samples =
      needed == Level::kPassive || (needed == Level::kFull && HasPassiveMark(settings->home));
  if (has_own_events || !has_daemon_samples) {
    std::string error = BeginAt(Level::kSampling, allowance, start);
    if (error.empty() || start.needs_daemon || start.parent_stream != 0) return error;
  }
  return BeginAt(Level::kPassive, allowance, start);
}

// What the daemon has ordered, which a forked child cannot read in its parent's memory.
struct ParentState {
  bool is_known = false;
  bool is_detached = false;
  int64_t cpu_interval = 0;
  uint64_t stream = 0;
};
constinit thread_local ParentState parent_state;

void NoteStateBeforeFork() {
  parent_state = {};
  if (const Stream* const stream = Stream::Live()) {
    const wire::Header& header = stream->header();
    parent_state = {true, header.is_detached != 0, header.cpu_interval, header.stream};
  }
}

// A passive child shares its parent's fault area and makes no system call. Above that level the
// child gets a stream of its own, which begins before fork returns.
void ContinueInChild() {
  const bool was_changing = pthread_mutex_trylock(&level_mutex) != 0;
  level_mutex = PTHREAD_MUTEX_INITIALIZER;
  own_process = IdOfNewProcess();
  fork_marker.is_set = true;
  ForgetParentsFaults();
  ForgetParentsThreads();
  ForgetParentsTimers();
  ForgetParentsStream();
  const Link* const parents_link = Link::current.exchange(nullptr);
  if (parents_link != nullptr && !is_sandboxed) {
    const ErrnoKept errno_kept;
    ForkLock::ResetInChild();
    for (Component* part = Link::components; part != nullptr; part = part->next)
      part->ForgetParent();
  }
  const Level inherited = level;
  if (inherited < Level::kSampling) return;

  const LevelLock lock;
  level = Level::kOutside;
  bool goes_on = !was_changing && !parent_state.is_detached;
  if (goes_on && inherited == Level::kFull) {
    goes_on = parents_link->CopySettingsInChild(*settings);
  } else if (goes_on && parent_state.is_known) {
    settings->cpu_interval = parent_state.cpu_interval;
  }
  Allowance allowance =
      goes_on ? CheckHazards(*settings, false, has_own_events) : Allowance{Level::kOutside};
  if (allowance.hazard == Hazard::kSandbox) is_sandboxed = true;
  if (inherited == Level::kFull || allowance.level == Level::kOutside) SuspendLightLevel();
  if (allowance.level == Level::kOutside) return;
  if (inherited == Level::kFull && allowance.level == Level::kFull && !CanListModules()) {
    allowance.level = Level::kSampling;
    allowance.reason = "the process was forked while the loader's lock was held";
  }
  const StartContext start{load_mode.is_loaded_with_program, true, false, parent_state.stream};
  // A parent that has lost its link thread has a reason, which may hold for the child too.
  inherited == Level::kFull ? Begin(allowance, {}, start)
                            : BeginAt(Level::kSampling, allowance, start);
  GiveSignalStack();
}

void ReadEnvironment() {
  if (settings != nullptr) return;
  settings = new settings::Settings;
  settings->home = ReadHomeFromEnvironment();
  const char* const inherited = secure_getenv("TAILFIN_SETTINGS");
  const std::string error =
      settings::ApplyOptions(inherited != nullptr ? inherited : "", *settings);
  if (!error.empty()) startup_notice = new std::string("TAILFIN_SETTINGS is ignored: " + error);
}

// This is not done as the library loads, so that a process in which the agent stays dormant is
// spared it.
void PrepareOnce() {
  static constinit bool is_prepared = false;
  if (std::exchange(is_prepared, true)) return;
  own_process = getpid();
  fork_marker.is_set = madvise(&fork_marker, sizeof fork_marker, MADV_WIPEONFORK) == 0;
  FindPermanentModules();
  PrepareThreadLife();
  pthread_atfork(NoteStateBeforeFork, nullptr, ContinueInChild);
}

bool HasDaemon(std::string& home) {
  const int socket = ConnectToDaemon(home);
  if (socket >= 0) close(socket);
  return socket >= 0;
}

std::string Enter(std::string_view options, std::optional<Level> asked, const StartContext& start) {
  if (level == Level::kFull) {
    return Link::current.load()->Ask(options,
                                     start.needs_daemon ? StartMode::kAttach : StartMode::kLaunch);
  }
  ReadEnvironment();
  settings::Settings other = *settings;
  if (std::string error = settings::ApplyOptions(options, other); !error.empty()) return error;
  if (is_sandboxed && !start.needs_daemon) return "the process has set up a sandbox";
  const Allowance allowance = CheckHazards(other, start.needs_daemon, has_own_events);
  is_sandboxed = allowance.hazard == Hazard::kSandbox;
  if (allowance.level == Level::kOutside) return std::string(allowance.reason);

  if (other.home.empty()) HasDaemon(other.home);
  other.home = Absolute(other.home);
  const bool was_recording = level != Level::kOutside && !IsLightLevelDetached();
  if (was_recording && other.home != settings->home && HasDaemon(settings->home)) {
    return DescribeOtherDaemon(settings->home);
  }
  PrepareOnce();
  if (!start.is_starting && level == Level::kOutside && CountThreads() > 1) NoteUnseenThreads();
  if (!load_mode.is_before_libc) {
    HookImports(true);
    NoteHostActions();
  }
  if (level != Level::kOutside || !start.is_starting) EndAnyLevel();
  std::swap(*settings, other);
  std::string error = Begin(allowance, asked, start);
  if (!error.empty()) {
    // A failed attach leaves the process as it was.
    std::swap(*settings, other);
    if (was_recording) Begin(allowance, {}, {load_mode.is_loaded_with_program});
    if (level == Level::kOutside) HookImports(false);
  }
  if (level != Level::kOutside) {
    GiveSignalStack();
    AskForThreadEnd(Context::kThread);
  }
  return error;
}

std::string LockAndEnter(std::string_view options, std::optional<Level> asked, StartMode mode) {
  if (IsUnderChecker()) return "the process runs under valgrind or a sanitizer";
  if (IsForkedWithoutHandlers())
    return "this process was forked without glibc's fork, so it cannot record";
  const LevelLock lock;
  const bool is_attach = mode == StartMode::kAttach;
  std::string error = Enter(options, asked, {load_mode.is_loaded_with_program, false, is_attach});
  if (is_attach) DiscardPendingSample();
  return error;
}

}  // namespace

void StartWithProgram() {
  if (IsUnderChecker()) return;
  const LevelLock lock;
  load_mode = FindLoadMode();
  if (!load_mode.is_loaded_with_program) return;
  if (load_mode.has_own_events) has_own_events = true;
  // A constructor that ran before ours may have started threads, or the agent.
  Enter("", {}, {true, HasOnlyEverHadOneThread() || CountThreads() == 1});
}

Level CurrentLevel() { return level; }

bool IsSandboxed() { return is_sandboxed; }

std::string Start(std::string_view options, StartMode mode) {
  has_own_events = true;
  return LockAndEnter(options, Level::kFull, mode);
}

void StartForOwnEvents() {
  if (!has_own_events.exchange(true) && !is_sandboxed)
    LockAndEnter("", Level::kFull, StartMode::kLaunch);
}

std::string Attach(std::string_view options) {
  using Asked = std::pair<std::string_view, std::optional<Level>>;
  for (const auto& [word, asked] :
       {Asked{wire::kLightestLevel, {}}, Asked{wire::kPassiveLevel, Level::kPassive},
        Asked{wire::kFullLevel, Level::kFull}}) {
    if (options.starts_with(word))
      return LockAndEnter(options.substr(word.size()), asked, StartMode::kAttach);
  }
  return Start(options, StartMode::kAttach);
}

void Leave() {
  if (has_own_events || IsForkedWithoutHandlers()) return;
  const LevelLock lock;
  EndAnyLevel();
  HookImports(false);
  if (settings != nullptr) {
    // The next attach begins from the defaults, but for the buffer, which a process keeps.
    const settings::Settings earlier = std::exchange(*settings, {});
    settings->home = earlier.home;
    settings->buffer_size = earlier.buffer_size;
  }
  DiscardPendingSample();
}

void StepBack(const Allowance& allowance) {
  const bool leaves = allowance.level == Level::kOutside;
  if (SharesParentsMemory()) return;
  if (allowance.hazard == Hazard::kSandbox) is_sandboxed = true;
  if (IsForkedWithoutHandlers()) {
    level = Level::kOutside;
    ForgetParentsTimers();
    ForgetParentsStream();
    ReleaseReservedSignal();
    UnhookFaults();
    return;
  }
  if (level == Level::kOutside) return;
  const LevelLock lock;
  const int sample_signal = HeldSignal();
  if (level == Level::kFull && !allowance.has_room_for_buffer) {
    if (EndLink(Link::Ending::kEndsStream))
      Begin(allowance, Level::kFull, {load_mode.is_loaded_with_program});
  } else if (level == Level::kFull && allowance.level < Level::kFull) {
    EndLink(Link::Ending::kKeepsStream);
    RecordNotice("the agent has ended its thread: " + std::string(allowance.reason));
  }
  if (allowance.hazard != Hazard::kNone) GiveUpSampling(allowance.hazard);
  // Only the link thread can close its perf events, and it does so as it follows the settings anew.
  if (level == Level::kFull && Stream::Live() != nullptr)
    Link::current.load()->Ask("", StartMode::kLaunch);
  if (!leaves) return;
  level = Level::kOutside;
  SuspendLightLevel();
  // A filter for all threads may punish the call by which one of them returns from its last sample.
  if (is_sandboxed && sample_signal != 0 && !HasOnlyEverHadOneThread())
    AwaitReturnFromHandlers(sample_signal);
}

void GoOnWithoutLink() {
  if (IsForkedWithoutHandlers()) return;
  const LevelLock lock;
  if (level == Level::kFull) EndLink(Link::Ending::kKeepsStream);
}

LinkThreadPaused::LinkThreadPaused() {
  if (IsForkedWithoutHandlers()) return;
  const LevelLock lock;
  comes_back_ = level == Level::kFull && EndLink(Link::Ending::kEndsStream);
}

LinkThreadPaused::~LinkThreadPaused() {
  if (!comes_back_) return;
  const LevelLock lock;
  if (level == Level::kOutside)
    Begin(AllowanceUnderLimits(), Level::kFull, {load_mode.is_loaded_with_program});
  GiveSignalStack();
}

}  // namespace tailfin::agent
