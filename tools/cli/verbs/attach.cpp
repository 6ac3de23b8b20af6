#include <fmt/core.h>

#include <filesystem>

#include "common/base/text.hpp"
#include "common/process/procfs.hpp"
#include "common/settings/settings.hpp"
#include "format/wire/layout.hpp"
#include "format/wire/link.hpp"
#include "tools/attach/delivery.hpp"
#include "tools/attach/hotspot.hpp"
#include "tools/attach/native_loader.hpp"
#include "tools/cli/agent_control.hpp"
#include "tools/cli/daemon_choice.hpp"
#include "tools/cli/dumping.hpp"
#include "tools/cli/jdk_events.hpp"
#include "tools/cli/progress.hpp"
#include "tools/cli/recording_options.hpp"
#include "tools/cli/signals.hpp"
#include "tools/cli/thread_match.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

using control::Configure;

// All but the buffer, which a process keeps.
std::string DefaultSettings() {
  std::string text;
  for (const settings::Setting& setting : settings::kSettings) {
    if (setting.help.empty() || setting.name == "buffer") continue;
    text += settings::FormatOption(setting.name, setting.get({}));
  }
  return text;
}

class Attach final : public Verb {
 public:
  void Declare(Options options) override {
    DeclarePid(options, pid_);
    DeclareSettings(options, settings_);
    options.AddFlag("--outside", "Load nothing into the process; sample it with perf events",
                    outside_);
    options.AddDuration({"--duration", "DURATION", "Record this long, then detach"}, duration_);
    output_.Declare(options, "Save what was recorded, after --duration or at Ctrl-C", false);
    options.SetExamples(
        "  tailfin attach 4242                            record until detached\n"
        "  tailfin attach 4242 --duration 30s -o cpu.jfr  profile for half a minute");
  }

  int Run() override {
    const Descriptor pidfd = OpenPidfd(pid_);
    const auto stat = ProcessStat::Read(pid_);
    if (!stat || (pidfd && IsReadable(pidfd))) {
      throw Error(fmt::format("there is no process {}; `ps` shows the ids", pid_));
    }
    if (!pidfd)
      throw Error(fmt::format("{} is a thread; give its process's id, the Tgid in /proc/{}/status",
                              pid_, pid_));
    std::optional<ExportFile> file;
    if (output_.IsGiven()) file.emplace(output_).LookForProblems();

    DaemonClient daemon = ConnectToRecorderOf(pid_);
    const model::Nanos start = model::Now();
    const bool is_temporary = file || duration_;
    const std::string undo = is_temporary ? SettingsThatUndoOurs(daemon) : "";
    const bool was_recording = Begin(daemon);
    CheckThreadsFromOutside(daemon, pid_, settings_);
    Tell(fmt::format("{} {} ({}){}", was_recording ? "already recording" : "recording", pid_,
                     Printable(ProcessStat::Read(pid_).value_or(*stat).name()),
                     Sequel(was_recording, is_temporary)));
    if (!is_temporary) return 0;

    const bool lives = Wait(pidfd);
    DaemonClient later = Reconnect(daemon.home());
    const std::string used = FindStream(later, pid_).settings();
    if (lives && file) later.FlushWithThreads(pid_);
    const bool has_ended_ours = !lives || End(later, was_recording, undo);
    const DumpWindow window{.range = {.from = start}, .counts_evicted = false};
    int status = 0;
    if (file) {
      control::Reply reply = later.Flush(pid_);
      // The file tells the settings that it was made with, and not those that were put back.
      for (control::Stream& stream : *reply.mutable_streams()) {
        if (!used.empty()) stream.set_settings(used);
      }
      status = CommitDump(*file, ReadStreams(later, reply, window, file->sink()));
    }
    return has_ended_ours ? status : static_cast<int>(ExitStatus::kFailed);
  }

 private:
  // What has become of the options, and the next step.
  std::string Sequel(bool was_recording, bool is_temporary) const {
    const std::string save = fmt::format("; save it with `tailfin dump {} -o FILE`", pid_);
    if (!was_recording) return is_temporary ? "" : save;
    if (is_temporary) {
      return settings_.empty()
                 ? "; that goes on after this command"
                 : "; your options apply until this command ends, and it then goes on as before";
    }
    return fmt::format("{}{}, or end it with `tailfin detach {}`",
                       settings_.empty()
                           ? ", with its settings as they were"
                           : ", now with your options and its other settings as they were",
                       save, pid_);
  }

  // The daemon may have been stopped meanwhile, and no other has the recording.
  DaemonClient Reconnect(const std::string& home) const {
    if (auto daemon = DaemonClient::ConnectTo(home)) return std::move(*daemon);
    if (home != wire::kSystemHome) return DaemonClient::StartOwn({"--resume"});
    throw Error(
        fmt::format("the host-wide daemon has stopped; once it is back, `tailfin dump {0} -o FILE` "
                    "saves the recording and `tailfin detach {0}` ends it",
                    pid_));
  }

  // The present values of the settings that this command changes.
  std::string SettingsThatUndoOurs(DaemonClient& daemon) const {
    settings::Settings present;
    settings::ApplyOptions(FindStream(daemon, pid_).settings(), present);
    settings::Settings changed = present;
    settings::ApplyOptions(settings_, changed);
    std::string text;
    for (const settings::Setting& setting : settings::kSettings) {
      if (setting.help.empty() || setting.get(present) == setting.get(changed)) continue;
      text += settings::FormatOption(setting.name, setting.get(present));
    }
    const auto triggers_of = [](const settings::Settings& settings) {
      std::string options = settings::FormatOption("trigger", "off");
      for (const settings::Trigger& trigger : settings.triggers) {
        options += settings::FormatOption("trigger", settings::FormatTrigger(trigger));
      }
      return options;
    };
    return triggers_of(present) == triggers_of(changed) ? text : text + triggers_of(present);
  }

  // Somebody else's recording goes on as it was. A failure must not cost the user the file.
  bool End(DaemonClient& daemon, bool was_recording, const std::string& undo) const {
    try {
      if (!was_recording) Detach(daemon, pid_);
      if (was_recording && !undo.empty()) ConfigureWithJfr(daemon, pid_, Configure::SET, undo);
      return true;
    } catch (const Error& error) {
      Tell(error.what());
      return false;
    }
  }

  // True if the process was being recorded already.
  bool Begin(DaemonClient& daemon) const {
    const control::Stream known = FindStream(daemon, pid_);
    const bool is_recording =
        known.state() == control::Stream::RUNNING || known.state() == control::Stream::STOPPED;
    if (outside_ && is_recording && known.level() > static_cast<uint32_t>(wire::Level::kPassive)) {
      throw Error(
          fmt::format("the agent records process {0} already; `tailfin detach {0}` first", pid_));
    }
    // The probes of a recording that has ended must not come back unasked.
    const std::string base = known.state() == control::Stream::DETACHED ? DefaultSettings() : "";
    if (is_recording || (known.has_agent() && !outside_)) {
      ChangeSettings(daemon, pid_, Configure::RESUME, base + settings_);
      return is_recording;
    }
    const std::string library = InstalledPath("lib/libtailfin.so");
    const bool is_jvm = !outside_ && attach::IsJvm(pid_);
    auto reason = outside_ || is_jvm ? std::nullopt : attach::WhyNotLoadable(pid_, library);
    attach::Delivery delivery(pid_, library, daemon.home());
    if (!outside_ && !reason) reason = delivery.obstacle();
    if (reason && is_jvm) {
      throw Error(fmt::format("cannot attach to process {}: {}; mend that, or use --outside", pid_,
                              *reason));
    }
    if (reason) Tell(fmt::format("process {} is sampled from outside: {}", pid_, *reason));
    if (reason || outside_) {
      Observe(daemon, base);
      return false;
    }
    if (!is_jvm && !AskedSettings().profile.empty()) {
      Tell("--profile counts only Java code; --trace records native calls");
    }
    try {
      LoadAgent(daemon, pid_, delivery, base + settings_);
    } catch (const attach::NoSafePoint& risk) {
      Tell(fmt::format("{}; it is sampled from outside", risk.what()));
      Observe(daemon, base);
      return false;
    } catch (const attach::AgentsDisabled&) {
      if (!AsksForJdkEvents()) throw;
      Tell(fmt::format("process {} takes no agent, so only JFR's events are recorded", pid_));
      Observe(daemon, base);
      return false;
    }
    try {
      // Returns with the probes in place.
      daemon.Configure(pid_, Configure::RESUME, base + settings_);
    } catch (const Error&) {
      Detach(daemon, pid_);
      throw;
    }
    return false;
  }

  settings::Settings AskedSettings() const {
    settings::Settings settings;
    settings::ApplyOptions(settings_, settings);
    return settings;
  }
  bool AsksForJdkEvents() const { return !AskedSettings().jdk_events.empty(); }

  // JFR's samples have Java frames, which ours from outside lack.
  void Observe(DaemonClient& daemon, const std::string& base) const {
    const bool jfr_samples = AsksForJdkEvents() && attach::IsJvm(pid_);
    ConfigureWithJfr(daemon, pid_, Configure::OBSERVE,
                     base + (jfr_samples ? "--cpu off " : "") + settings_);
  }

  // Until the time is up, a signal comes, or the process ends; false for the last.
  bool Wait(const Descriptor& pidfd) const {
    const HeldSignals signals;
    if (!duration_) Tell("press Ctrl-C to end and save");
    Progress progress("Recording", duration_.value_or(0));
    const auto start = std::chrono::steady_clock::now();
    while (!IsReadable(pidfd)) {
      const model::Nanos passed = (std::chrono::steady_clock::now() - start).count();
      const model::Nanos left = duration_ ? *duration_ - passed : model::kSecond;
      if (duration_) progress.Update(passed);
      const auto signal = signals.Take(std::min(left, 50 * model::kMillisecond));
      if (left <= 0 || (signal && signal->si_signo != SIGCHLD)) break;
    }
    return !IsReadable(pidfd);
  }

  pid_t pid_ = 0;
  std::string settings_;
  bool outside_ = false;
  std::optional<model::Nanos> duration_;
  ExportTarget output_;
};

const Registration<Attach> kAttach({"attach", Group::kRecording, 10,
                                    "Start recording a running process"});

}  // namespace
}  // namespace tailfin::cli
