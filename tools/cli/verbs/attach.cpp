#include <fmt/format.h>

#include <map>

#include "common/base/text.hpp"
#include "common/process/cgroup.hpp"
#include "common/process/procfs.hpp"
#include "common/process/program_name.hpp"
#include "common/settings/settings.hpp"
#include "format/wire/link.hpp"
#include "tools/cli/agent_control.hpp"
#include "tools/cli/attaching.hpp"
#include "tools/cli/daemon_choice.hpp"
#include "tools/cli/dumping.hpp"
#include "tools/cli/jdk_events.hpp"
#include "tools/cli/progress.hpp"
#include "tools/cli/recording_options.hpp"
#include "tools/cli/signals.hpp"
#include "tools/cli/targets.hpp"
#include "tools/cli/thread_match.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

using control::Configure;

// A group may be empty for now.
bool IsExistingCgroup(const std::string& path) {
  const std::string mounts = ReadWholeFile("/proc/self/mountinfo").value_or("");
  return !path.empty() &&
         std::ranges::any_of(
             std::array{"", "cpu", "memory", "name=systemd"}, [&](const char* controller) {
               const auto place =
                   CgroupPlace::Find(controller, fmt::format("0:{}:{}", controller, path), mounts);
               return place && access(place->folder.c_str(), F_OK) == 0;
             });
}

class Attach final : public Verb {
 public:
  void Declare(Options options) override {
    targets_.Declare(options);
    options.AddFlag("--wait", "Keep a selector that matches no process yet", waits_);
    DeclareSettings(options, options_.settings);
    options.AddFlag("--outside", "Load nothing into the process; sample it with perf events",
                    options_.outside);
    options.AddFlag("--agent", "Fail if the process takes no agent, and do not sample from outside",
                    options_.needs_agent);
    options.AddDuration({"--duration", "DURATION", "Record this long, then detach"}, duration_);
    output_.Declare(options, "Save what was recorded, after --duration or at Ctrl-C", false);
    options.SetExamples(
        "  tailfin attach 4242                            record until detached\n"
        "  tailfin attach 4242 --duration 30s -o cpu.jfr  profile for half a minute\n"
        "  tailfin attach --unit postgresql --label service=db   with those that start later");
  }

  int Run() override {
    CheckUsage();
    const std::string& cgroup = targets_.selector()[Selector::kCgroup];
    const std::vector<pid_t> pids = ListPresent(!waits_ && !IsExistingCgroup(cgroup));
    if (!targets_.has_selector()) std::ranges::for_each(pids, RequireProcess);
    std::optional<ExportFile> file;
    if (output_.IsGiven()) file.emplace(output_).LookForProblems();
    is_temporary_ = file || duration_;

    DaemonClient daemon =
        targets_.has_selector() ? targets_.Connect() : ConnectToRecorderOf(pids[0]);
    const model::Nanos start = model::Now();
    int status = targets_.is_standing()
                     ? BeginRule(daemon, pids)
                     : targets_.ForEach(pids, [&](pid_t pid) { BeginProcess(daemon, pid); });
    if (!is_temporary_ || (!targets_.is_standing() && attached_.empty())) return status;

    Wait(daemon);
    DaemonClient later = Reconnect(daemon.home());
    // The file tells the settings that it was made with, and not those that are put back.
    std::map<uint64_t, std::string> used;
    if (file) {
      const control::Reply before = targets_.Flush(later, true, false);
      for (const control::Stream& stream : before.streams()) used[stream.id()] = stream.settings();
    }
    if (!End(later)) status = static_cast<int>(ExitStatus::kFailed);
    if (!file) return status;
    control::Reply reply = targets_.Flush(later, false);
    for (control::Stream& stream : *reply.mutable_streams()) {
      if (!used[stream.id()].empty()) stream.set_settings(used[stream.id()]);
    }
    const DumpWindow window{.range = {.from = start}, .counts_evicted = false};
    const int dump_status = CommitDump(*file, ReadStreams(later, reply, window, file->sink()));
    return status != 0 ? status : dump_status;
  }

 private:
  // A process whose recording this command has begun or changed by itself.
  struct Attached {
    pid_t pid;
    Descriptor pidfd;
    bool was_recording;
    std::string undo;  // The values that the settings which this command changes had before.
  };

  void CheckUsage() {
    targets_.Check();
    if (options_.outside && options_.needs_agent)
      throw Error("give either --outside or --agent", ExitStatus::kUsage);
    if (options_.needs_agent && targets_.has_selector())
      throw Error("--agent is for processes that are named by their ids", ExitStatus::kUsage);
    if (waits_ && (!targets_.is_standing() || targets_.selector().root() != 0))
      throw Error("--wait needs --unit, --cgroup, --container or --name", ExitStatus::kUsage);
  }

  std::vector<pid_t> ListPresent(bool must_exist) const try {
    return targets_.ListRunning(must_exist);
  } catch (const Error& error) {
    if (!targets_.is_standing() || targets_.selector().root() != 0) throw;
    throw Error(fmt::format("{}; add --wait to record those that start later", error.what()));
  }

  static void RequireProcess(pid_t pid) {
    const Descriptor pidfd = OpenPidfd(pid);
    if (!ProcessStat::Read(pid) || (pidfd && IsReadable(pidfd))) {
      throw Error(fmt::format("there is no process {}; `ps` shows the ids", pid));
    }
    if (!pidfd)
      throw Error(fmt::format("{} is a thread; give its process's id, the Tgid in /proc/{}/status",
                              pid, pid));
  }

  control::Rule MakeRule(const Selector& selector, const std::string& settings) const {
    control::Rule rule;
    rule.set_selector(selector.Format());
    rule.set_options(settings);
    rule.set_agents(options_.outside ? control::Rule::NEVER : control::Rule::ALSO_IN_JVMS);
    rule.set_is_temporary(is_temporary_);
    return rule;
  }

  bool Begin(DaemonClient& daemon, pid_t pid, const control::Stream& known) {
    Descriptor pidfd = OpenPidfd(pid);
    settings::Settings present;
    settings::ApplyOptions(known.settings(), present);
    settings::Settings changed = present;
    settings::ApplyOptions(options_.settings, changed);
    const bool was_recording = BeginRecording(daemon, pid, known, options_);
    attached_.push_back(
        {pid, std::move(pidfd), was_recording, settings::FormatChange(changed, present)});
    return was_recording;
  }

  void BeginProcess(DaemonClient& daemon, pid_t pid) {
    const std::string program = ProcessStat::Read(pid).value_or(ProcessStat()).name();
    const std::string name = Printable(ReadUsefulName(pid, program));
    const bool was_recording = Begin(daemon, pid, FindStream(daemon, pid));
    // A daemon in another pid namespace would take the id for another process's.
    if (!was_recording && daemon.daemon_pid() != 0) {
      Selector process;
      process.Set(Selector::kTree, std::to_string(pid));
      control::Request request;
      (*request.mutable_add_rule() = MakeRule(process, options_.settings)).set_is_plain(true);
      daemon.Call(request);
    }
    CheckThreadsFromOutside(daemon, pid, options_.settings);
    Tell(fmt::format("{} {} ({}){}", was_recording ? "already recording" : "recording", pid, name,
                     Sequel(pid, was_recording)));
    if (was_recording || targets_.only_pid() == 0) return;
    std::vector<pid_t> children = ListChildren(pid);
    std::erase(children, getpid());
    if (children.empty()) return;
    Tell(fmt::format("it has {}, which `tailfin attach --tree {}` records too",
                     children.size() == 1 ? "a child" : fmt::format("{} children", children.size()),
                     pid));
  }

  // The daemon samples what fits from outside. This command does the rest for those that are there
  // now, and the daemon's helpers for later ones.
  int BeginRule(DaemonClient& daemon, const std::vector<pid_t>& pids) {
    std::map<pid_t, control::Stream> earlier;
    for (const control::Stream& stream : targets_.Choose(daemon.List(), false)) {
      if (IsLive(stream) || stream.has_agent()) earlier[static_cast<pid_t>(stream.pid())] = stream;
    }
    control::Request request;
    *request.mutable_add_rule() = MakeRule(targets_.selector(), options_.settings);
    const control::Reply reply = daemon.Call(request);
    const int status = targets_.ForEach(pids, [&](pid_t pid) {
      if (pid == daemon.daemon_pid()) return;
      if (const auto known = earlier.find(pid);
          known != earlier.end() && !known->second.is_by_rule()) {
        Begin(daemon, pid, known->second);
      } else if (!options_.outside && WantsAgent(pid, options_.settings, true)) {
        BeginRecording(daemon, pid, FindStream(daemon, pid), options_);
      }
    });
    if (reply.rules().empty()) throw Error("the processes have ended");
    const control::Rule& rule = *reply.rules().rbegin();
    for (const std::string& problem : rule.problems()) Tell(problem);
    std::vector<std::string> names;
    for (const std::string& name : rule.names()) names.push_back(Printable(name));
    const std::string present =
        names.empty()
            ? "no process yet"
            : fmt::format("{} ({})", Counted(rule.recording(), "process"), fmt::join(names, ", "));
    Tell(fmt::format("recording {}, and all that match {} later{}", present, targets_.Format(),
                     is_temporary_
                         ? ""
                         : fmt::format("; save them with `tailfin dump {0} -o FILE`, and end "
                                       "it with `tailfin detach {0}`",
                                       targets_.Format())));
    return status;
  }

  // What has become of the options, and the next step.
  std::string Sequel(pid_t pid, bool was_recording) const {
    const std::string save = fmt::format("; save it with `tailfin dump {} -o FILE`", pid);
    if (!was_recording) return is_temporary_ ? "" : save;
    if (is_temporary_) {
      return options_.settings.empty()
                 ? "; that goes on after this command"
                 : "; your options apply until this command ends, and it then goes on as before";
    }
    return fmt::format("{}{}, or end it with `tailfin detach {}`",
                       options_.settings.empty()
                           ? ", with its settings as they were"
                           : ", now with your options and its other settings as they were",
                       save, pid);
  }

  // The daemon may have been stopped meanwhile, and no other has the recording.
  DaemonClient Reconnect(const std::string& home) const {
    if (auto daemon = DaemonClient::ConnectTo(home)) return std::move(*daemon);
    if (home != wire::kSystemHome) return DaemonClient::StartOwn({"--resume"});
    throw Error(
        fmt::format("the host-wide daemon has stopped; once it is back, `tailfin dump {0} -o FILE` "
                    "saves the recording and `tailfin detach {0}` ends it",
                    targets_.Format()));
  }

  // Somebody else's recording goes on as it was. A failure must not cost the user the file.
  bool End(DaemonClient& daemon) const {
    bool has_ended_all = true;
    const auto attempt = [&](const std::function<void()>& step) {
      try {
        step();
      } catch (const Error& error) {
        Tell(error.what());
        has_ended_all = false;
      }
    };
    if (targets_.is_standing()) {
      control::Request request;
      *request.mutable_remove_rule() = MakeRule(targets_.selector(), "");
      attempt([&] { daemon.Call(request); });
    }
    for (const Attached& process : attached_) {
      if (IsReadable(process.pidfd)) continue;
      attempt([&] {
        if (!process.was_recording) Detach(daemon, process.pid);
        if (process.was_recording && !process.undo.empty())
          ConfigureWithJfr(daemon, process.pid, Configure::SET, process.undo);
      });
    }
    return has_ended_all;
  }

  // The daemon drops the rule for a tree once all of that has ended.
  bool HasAnyProcess(DaemonClient& daemon) const {
    if (!targets_.is_standing()) {
      return std::ranges::any_of(attached_,
                                 [](const Attached& one) { return !IsReadable(one.pidfd); });
    }
    const pid_t root = targets_.selector().root();
    if (root == 0 || ProcessTraits::Read(root)) return true;
    try {
      const control::Status status = daemon.Status();
      return std::ranges::count(status.rules(), targets_.selector().Format(),
                                &control::Rule::selector) != 0;
    } catch (const Error&) {
      return true;  // The next daemon will have the rule.
    }
  }

  // Until the time is up, a signal comes, or the processes have ended.
  void Wait(DaemonClient& daemon) const {
    const HeldSignals signals;
    if (!duration_) Tell("press Ctrl-C to end and save");
    Progress progress("Recording", duration_.value_or(0));
    const auto start = std::chrono::steady_clock::now();
    while (HasAnyProcess(daemon)) {
      const model::Nanos passed = (std::chrono::steady_clock::now() - start).count();
      const model::Nanos left = duration_ ? *duration_ - passed : model::kSecond;
      if (duration_) progress.Update(passed);
      const auto signal = signals.Take(std::min(left, 50 * model::kMillisecond));
      if (left <= 0 || (signal && signal->si_signo != SIGCHLD)) break;
    }
  }

  Targets targets_;
  AttachOptions options_;
  bool waits_ = false;
  std::optional<model::Nanos> duration_;
  ExportTarget output_;
  bool is_temporary_ = false;
  std::vector<Attached> attached_;
};

const Registration<Attach> kAttach({"attach", Group::kRecording, 10,
                                    "Start recording running processes, or a whole service"});

}  // namespace
}  // namespace tailfin::cli
