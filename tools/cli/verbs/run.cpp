#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "common/base/text.hpp"
#include "common/process/process_clock.hpp"
#include "common/process/procfs.hpp"
#include "common/process/sandbox/loader_check.hpp"
#include "common/settings/probed_methods.hpp"
#include "tools/cli/descendants.hpp"
#include "tools/cli/dumping.hpp"
#include "tools/cli/kernel_needs.hpp"
#include "tools/cli/missed_time.hpp"
#include "tools/cli/preload.hpp"
#include "tools/cli/recording_options.hpp"
#include "tools/cli/signals.hpp"
#include "tools/cli/thread_match.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

// As for `env` and `timeout`.
constexpr int kTailfinFailed = 125, kCannotRun = 126, kNotFound = 127;

// Each process tells of the items that it lacks. HasMatched speaks for them all.
bool IsAboutNativeMatch(std::string_view notice) {
  return settings::MatchesPattern("'*' matches no function*,'*' waits for *,'*' names a path*",
                                  notice);
}

// For a command that has ended.
CommandUsage Reap(pid_t child) {
  const auto stat = ProcessStat::Read(child);
  CommandUsage usage{child, stat ? stat->name() : "", ReadCpuTime(child).value_or(0)};
  rusage all{};
  wait4(child, nullptr, 0, &all);
  for (const timeval time : {all.ru_utime, all.ru_stime})
    usage.with_descendants += time.tv_sec * model::kSecond + time.tv_usec * 1000;
  return usage;
}

class RunCommand final : public Verb {
 public:
  void Declare(Options options) override {
    DeclareSettings(options, settings_);
    options.AddFlag("--outside", "Load nothing into any process; sample them with perf events",
                    outside_);
    options.Add({"--skip", "PATTERN", "Leave the programs with these names alone, as in 'sh,cc1*'"},
                [this](const std::string& pattern) {
                  settings::Settings scratch;
                  const std::string hint = settings::FindSetting("skip")->set(pattern, scratch);
                  if (!hint.empty()) throw Error(hint);
                  settings_ += settings::FormatOption("skip", pattern);
                });
    output_.Declare(options, "Save the recording here, and not in the daemon's repository", false);
    options.AddSize(
        {"--budget", "SIZE", "With -o: temporary disk space for the recording (default 1G)"},
        budget_);
    options.Add({"COMMAND", "", "After --, the command and its arguments", true}, command_);
    options.SetExamples(
        "  tailfin run -o build.tfin -- make -j4\n"
        "  tailfin run --on-full wait -o test.jfr -- java -jar app.jar");
  }

  int Run() override {
    settings::Settings scratch;
    settings_.insert(0, Variable("TAILFIN_SETTINGS") + ' ');
    if (const std::string error = settings::ApplyOptions(settings_, scratch); !error.empty()) {
      throw Error("TAILFIN_SETTINGS: " + error, ExitStatus::kUsage);
    }
    has_probes_ = !settings::ProbePatterns(scratch, settings::Language::kNative).empty();
    threads_ = scratch.threads;
    skip_ = scratch.skip;
    wants_all_cpu_time_ =
        scratch.cpu_interval != 0 && threads_.empty() && skip_.empty() && scratch.within.empty();
    if (outside_ && has_probes_) {
      throw Error(
          "calls cannot be watched with --outside, which loads no agent; leave one of them out",
          ExitStatus::kUsage);
    }
    int status = 0;
    try {
      Record(status);
    } catch (const Error& error) {
      if (error.status() == ExitStatus::kUsage) throw;
      Tell(error.what());
      if (status == 0) status = kTailfinFailed;
    }
    return status;
  }

 private:
  void Record(int& status) {
    std::optional<ExportFile> file;
    if (output_.IsGiven()) file.emplace(output_).LookForProblems();
    const HeldSignals signals;
    DaemonClient daemon =
        file ? DaemonClient::StartPrivate({"--keep=1000w", "--min-free=0",
                                           fmt::format("--budget={}", budget_.value_or(1 << 30))})
             : DaemonClient::ConnectOrStart();
    if (!outside_ && !sandbox::HasOldLoader(command_[0].c_str(), true))
      PreloadAgent(WithHome(settings_, daemon.home()));
    const bool is_followed = outside_ || SamplesKernel(daemon);
    std::optional<Descendants> descendants;
    if (!is_followed) descendants.emplace(daemon, settings_, skip_);
    began_ = model::Now();
    const std::optional<pid_t> child = Launch(signals, status, [&](pid_t waiting) {
      if (is_followed && !Follow(daemon, waiting)) descendants.emplace(daemon, settings_, skip_);
    });
    // The reader of `tailfin run ... 2>&1 | head` may leave before the file is written.
    std::signal(SIGPIPE, SIG_IGN);
    CommandUsage usage;
    if (child) {
      status = Wait(*child, signals, daemon, descendants);
      ReportMissed(*child, daemon, descendants);
      // Only now, so that the daemon has been able to read its clock to the end.
      usage = Reap(*child);
      if (!HasMatched(*child, daemon, "") && status == 0) status = kTailfinFailed;
    }
    if (!file) {
      if (!child) return;
      CheckThreads(daemon);
      Tell(fmt::format("recorded process {0}; save it with `tailfin dump {0} -o FILE`", *child));
      return;
    }
    int dump_status = 0;
    if (child) {
      const DumpWindow everything{.counts_evicted = true};
      ThreadMatch threads(threads_, file->sink());
      MissedTime missed(usage, threads);
      DumpResult result = ReadStreams(daemon, daemon.Flush(0, true), everything, missed);
      if (wants_all_cpu_time_) result.events += missed.AddRest();
      if (!threads.has_matched()) TellOfUnmatchedThreads();
      for (const std::string& notice : result.notices) {
        if (!IsAboutNativeMatch(notice)) Tell(Printable(notice));
      }
      dump_status = CommitDump(*file, result);
      if (result.processes == 0 && HasFailedToRecord()) dump_status = kTailfinFailed;
    }
    daemon.Stop();
    if (status == 0 && dump_status != 0) status = kTailfinFailed;
  }

  // For a recording that has no process. One that takes no agent may have been too brief to be met.
  bool HasFailedToRecord() const {
    const std::vector<UnmetNeed> unmet = FindUnmetNeeds();
    for (const UnmetNeed& need : unmet) Tell(need.text);
    if (!skip_.empty() || (unmet.empty() && model::Now() - began_ < 5 * model::kSecond))
      return false;
    Tell("no process could be recorded; `tailfin doctor` shows what works here");
    return true;
  }

  // A daemon that has gone meanwhile must not change the command's status, here or below.
  static void ReportMissed(pid_t child, DaemonClient& daemon,
                           std::optional<Descendants>& descendants) {
    try {
      if (descendants) return descendants->ReportMissed(daemon.List());
      daemon.Configure(child, control::Configure::REPORT_MISSED);
    } catch (const Error& error) {
      Tell(error.what());
    }
  }

  void CheckThreads(DaemonClient& daemon) const {
    try {
      if (HasMatchedNoThread(daemon, threads_, began_)) TellOfUnmatchedThreads();
    } catch (const Error& error) {
      Tell(error.what());
    }
  }

  void TellOfUnmatchedThreads() const {
    Tell(
        fmt::format("--threads '{}' matches no thread that had an event; run without it, and "
                    "`tailfin view threads` shows their names",
                    Printable(threads_)));
  }

  // A daemon that has no id in our pid namespace would take the command's id for another process's.
  static bool SamplesKernel(DaemonClient& daemon) {
    return daemon.daemon_pid() != 0 && daemon.Status().samples_kernel();
  }

  bool Follow(DaemonClient& daemon, pid_t child) const {
    if (daemon.daemon_pid() == 0) {
      throw Error("--outside needs a daemon in this pid namespace; use -o, which starts one");
    }
    control::Request request;
    control::Configure& follow = *request.mutable_configure();
    follow.set_pid(child);
    follow.set_action(outside_ ? control::Configure::FOLLOW_OUTSIDE : control::Configure::FOLLOW);
    follow.set_options(settings_);
    return daemon.Call(request).is_followed();
  }

  // The child runs the command only once `prepare` has returned.
  std::optional<pid_t> Launch(const HeldSignals& signals, int& status,
                              const std::function<void(pid_t)>& prepare) {
    std::vector<char*> arguments;
    arguments.reserve(command_.size() + 1);
    for (std::string& word : command_) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
      throw SystemError("cannot start the command", errno);
    Descriptor ours(ends[0]);
    const pid_t child = fork();
    if (child == 0) {
      close(ends[0]);
      if (char go = 0; read(ends[1], &go, 1) != 1) _exit(kTailfinFailed);
      signals.Restore();
      // Standard output is the recording's alone.
      if (NamesStandardOutput(output_.path)) dup2(STDERR_FILENO, STDOUT_FILENO);
      execvp(arguments[0], arguments.data());
      _exit(write(ends[1], &errno, sizeof errno) < 0 ? kTailfinFailed : kCannotRun);
    }
    int error = errno;
    close(ends[1]);
    if (child < 0) throw SystemError("cannot start the command", error);
    try {
      prepare(child);
    } catch (const Error&) {
      ours = Descriptor();
      waitpid(child, nullptr, 0);
      throw;
    }
    send(ours.get(), "g", 1, MSG_NOSIGNAL);
    if (read(ours.get(), &error, sizeof error) <= 0) return child;
    waitpid(child, nullptr, 0);
    Tell(SystemError("cannot run " + command_[0], error).what());
    status = error == ENOENT ? kNotFound : kCannotRun;
    return std::nullopt;
  }

  // A pattern may be meant for any of the processes, or for a library that is loaded later.
  bool HasMatched(pid_t child, DaemonClient& daemon, const std::string& preface) const {
    if (!has_probes_) return true;
    control::Request request;
    request.mutable_check_patterns()->set_pid(child);
    request.mutable_check_patterns()->set_since(began_);
    try {
      daemon.Call(request);
    } catch (const Error& error) {
      Tell(preface + error.what());
      return false;
    }
    return true;
  }

  // Leaves the command to be reaped.
  int Wait(pid_t child, const HeldSignals& signals, DaemonClient& daemon,
           std::optional<Descendants>& descendants) const {
    siginfo_t end{};
    const auto runs = [&] {
      return waitid(P_PID, child, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && end.si_pid == 0;
    };
    bool has_checked = false;
    for (model::Nanos pause = 2 * model::kMillisecond; runs();) {
      const std::optional<siginfo_t> signal = signals.Take(pause);
      if (!signal) {
        pause = descendants ? descendants->Look() : model::kSecond;
        if (model::Now() - began_ > 3 * model::kSecond && !std::exchange(has_checked, true)) {
          HasMatched(child, daemon, "so far, ");
        }
      } else if (signal->si_signo != SIGCHLD && signal->si_code != SI_KERNEL &&
                 signal->si_pid != child) {
        // What the terminal sends has reached the command already.
        kill(child, signal->si_signo);
      }
    }
    return end.si_code == CLD_EXITED ? end.si_status : 128 + end.si_status;
  }

  std::string settings_;
  std::string threads_;
  std::string skip_;
  bool outside_ = false;
  bool has_probes_ = false;
  bool wants_all_cpu_time_ = false;
  model::Nanos began_ = 0;
  ExportTarget output_;
  std::optional<int64_t> budget_;
  std::vector<std::string> command_;
};

const Registration<RunCommand> kRun({"run", Group::kRecording, 30,
                                     "Run a command, and record it and every process it starts"});

}  // namespace
}  // namespace tailfin::cli
