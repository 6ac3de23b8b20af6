#include "tools/cli/agent_control.hpp"

#include <fmt/core.h>

#include "common/process/perf/processor_sampling.hpp"
#include "common/process/procfs.hpp"
#include "format/wire/levels.hpp"
#include "format/wire/link.hpp"
#include "tools/attach/hotspot.hpp"
#include "tools/attach/native_loader.hpp"
#include "tools/attach/seccomp.hpp"
#include "tools/cli/jdk_events.hpp"
#include "tools/cli/recording_options.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

using control::Configure;

settings::Settings WithOptions(settings::Settings settings, const std::string& options) {
  settings::ApplyOptions(options, settings);
  return settings;
}

bool HasPassiveMark(const DaemonClient& daemon) {
  return access((daemon.home() + '/' + wire::kPassiveMark).c_str(), F_OK) == 0;
}

wire::Level LevelUnder(const DaemonClient& daemon, const settings::Settings& settings) {
  return wire::LevelFor(settings, HasPassiveMark(daemon));
}

std::string SettingsAtLoad(const std::string& options) {
  std::string text;
  const std::vector<std::string> words = settings::SplitOptions(options);
  for (size_t at = 0; at + 1 < words.size(); at += 2) {
    const std::string name = words[at].substr(2);
    const std::string option = settings::FormatOption(name, words[at + 1]);
    const bool is_early = name == "buffer" || name == "cpu" || name == "on-full" ||
                          name == "events" || name == "threads";
    if (is_early && option.size() < 100) text += option;
  }
  // Later ones would be missing from the first chunk. A JVM takes only so many bytes.
  const std::string labels = settings::FormatLabels(WithOptions({}, options).labels);
  return labels.size() < settings::kMaxAttachOptionsSize / 2 ? text + labels : text;
}

void LoadAtLevel(DaemonClient& daemon, pid_t pid, attach::Delivery& delivery, wire::Level level,
                 const std::string& options) {
  // A thread that is not borrowed has no signal stack until its first sample, which a coroutine's
  // stack may have no room for. So where the daemon can sample such threads, it does.
  if (level == wire::Level::kSampling &&
      ListNumbers(fmt::format("/proc/{}/task", pid)).size() > 1 && perf::CanSampleThreads()) {
    level = wire::Level::kPassive;
  }
  if (delivery.needs_outpost()) daemon.Configure(pid, Configure::INVITE, delivery.home());
  const std::string early = WithHome(SettingsAtLoad(options), delivery.home());
  if (attach::IsJvm(pid)) return attach::LoadIntoJvm(pid, delivery.PlaceLibrary(), early);
  const std::string_view word = level == wire::Level::kFull      ? wire::kFullLevel
                                : level == wire::Level::kPassive ? wire::kPassiveLevel
                                                                 : wire::kLightestLevel;
  attach::LoadIntoNative(pid, InstalledPath("lib/libtailfin.so"),
                         fmt::format("{}{}{}", word, attach::CheckSandbox(pid).options, early),
                         delivery.PlaceLibrary());
}

// The new agent knows only the settings that its process began with.
void Raise(DaemonClient& daemon, pid_t pid, wire::Level level, settings::Settings present,
           const std::string& options) {
  attach::Delivery delivery(pid, InstalledPath("lib/libtailfin.so"), daemon.home());
  if (delivery.obstacle()) throw attach::NoSafePoint(*delivery.obstacle());
  LoadAtLevel(daemon, pid, delivery, level, options);
  present.buffer_size = WithOptions(present, options).buffer_size;
  daemon.Configure(pid, Configure::RESUME, "--trigger off " + settings::FormatSettings(present));
}

[[noreturn]] void FailToRaise(pid_t pid, const std::string& options, const Error& cause) {
  throw Error(fmt::format(
      "these settings need a thread of the agent in process {}, which has none, and {}; "
      "start the program with them, as in `tailfin run {} -- COMMAND`",
      pid, cause.what(), Trim(options)));
}

}  // namespace

control::Stream FindStream(DaemonClient& daemon, pid_t pid) {
  control::Stream known;
  known.set_state(control::Stream::EXITED);
  const control::Reply list = daemon.List(pid);
  for (const control::Stream& stream : list.streams()) {
    if (stream.pid() == static_cast<uint32_t>(pid)) known = stream;
  }
  return known;
}

void LoadAgent(DaemonClient& daemon, pid_t pid, attach::Delivery& delivery,
               const std::string& options) {
  LoadAtLevel(daemon, pid, delivery, LevelUnder(daemon, WithOptions({}, options)), options);
}

void ChangeSettings(DaemonClient& daemon, pid_t pid, Configure::Action action,
                    const std::string& options) {
  const control::Stream known = FindStream(daemon, pid);
  const settings::Settings present = WithOptions({}, known.settings());
  const settings::Settings wanted = WithOptions(present, options);
  const wire::Level needed = LevelUnder(daemon, wanted);
  // An agent that is below what its settings need has stepped back before a hazard.
  const wire::Level reached =
      std::max(static_cast<wire::Level>(known.level()), LevelUnder(daemon, present));
  const bool is_refused = action == Configure::SET && known.state() == control::Stream::DETACHED;
  if (known.has_agent() && needed > reached && !is_refused) {
    const bool daemon_can_do_it =
        needed < wire::Level::kFull || (HasPassiveMark(daemon) && !wire::NeedsProbes(wanted));
    try {
      Raise(daemon, pid, needed, present, options);
    } catch (const attach::PtraceDenied& error) {
      if (!daemon_can_do_it) FailToRaise(pid, options, error);
    } catch (const attach::NoSafePoint& error) {
      if (!daemon_can_do_it) FailToRaise(pid, options, error);
    }
  }
  ConfigureWithJfr(daemon, pid, action, options);
}

void Detach(DaemonClient& daemon, pid_t pid) {
  const control::Stream known = FindStream(daemon, pid);
  if (known.state() == control::Stream::DETACHED && !known.has_agent()) return;
  ConfigureWithJfr(daemon, pid, Configure::DETACH);
  if (known.has_agent() && !attach::IsJvm(pid)) attach::CallLeave(pid);
}

}  // namespace tailfin::cli
