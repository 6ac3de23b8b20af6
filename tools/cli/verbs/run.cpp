#include <fmt/core.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "format/base/text.hpp"
#include "format/wire/probed_methods.hpp"
#include "tools/cli/descendants.hpp"
#include "tools/cli/dumping.hpp"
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
  return wire::MatchesPattern("'*' matches no function*,'*' waits for *,'*' names a path*", notice);
}

class RunCommand final : public Verb {
 public:
  void Declare(Options options) override {
    DeclareSettings(options, settings_);
    options.Add(
        {"-o,--output", "FILE",
         "Save the recording here, in the place of the daemon's repository: " + ExportExtensions()},
        output_);
    options.AddSize(
        {"--budget", "SIZE", "With -o: temporary disk space for the recording (default 1G)"},
        budget_);
    options.Add({"COMMAND", "", "After --, the command and its arguments", true}, command_);
    options.SetExamples(
        "  tailfin run -o build.tfin -- make -j4\n"
        "  tailfin run --on-full wait -o test.jfr -- java -jar app.jar");
  }

  int Run() override {
    wire::Settings scratch;
    settings_.insert(0, Variable("TAILFIN_SETTINGS") + ' ');
    if (const std::string error = wire::ApplyOptions(settings_, scratch); !error.empty()) {
      throw Error("TAILFIN_SETTINGS: " + error, ExitStatus::kUsage);
    }
    has_probes_ = !wire::ProbePatterns(scratch, wire::Language::kNative).empty();
    threads_ = scratch.threads;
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
    if (!output_.empty()) file.emplace(output_);
    const HeldSignals signals;
    DaemonClient daemon =
        file ? DaemonClient::StartPrivate({"--keep=1000w", "--min-free=0",
                                           fmt::format("--budget={}", budget_.value_or(1 << 30))})
             : DaemonClient::ConnectOrStart();
    PreloadAgent(WithHome(settings_, daemon.home()));
    Descendants descendants(daemon, settings_);
    began_ = model::Now();
    const std::optional<pid_t> child = Launch(signals, status);
    // The reader of `tailfin run ... 2>&1 | head` may leave before the file is written.
    std::signal(SIGPIPE, SIG_IGN);
    if (child) {
      status = Wait(*child, signals, daemon, descendants);
      descendants.ReportMissed(daemon.List());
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
      const DumpResult result = ReadStreams(daemon, daemon.Flush(0, true), everything, threads);
      if (!threads.has_matched()) TellOfUnmatchedThreads();
      for (const std::string& notice : result.notices) {
        if (!IsAboutNativeMatch(notice)) Tell(Printable(notice));
      }
      dump_status = CommitDump(*file, output_, result);
    }
    daemon.Stop();
    if (status == 0 && dump_status != 0) status = kTailfinFailed;
  }

  // A daemon that has gone meanwhile must not change the command's status.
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

  std::optional<pid_t> Launch(const HeldSignals& signals, int& status) {
    std::vector<char*> arguments;
    arguments.reserve(command_.size() + 1);
    for (std::string& word : command_) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) throw SystemError("cannot start the command", errno);
    const Descriptor reading(ends[0]);
    const pid_t child = fork();
    if (child == 0) {
      signals.Restore();
      execvp(arguments[0], arguments.data());
      _exit(write(ends[1], &errno, sizeof errno) < 0 ? kTailfinFailed : kCannotRun);
    }
    int error = errno;
    close(ends[1]);
    if (child < 0) throw SystemError("cannot start the command", error);
    if (read(reading.get(), &error, sizeof error) <= 0) return child;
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

  int Wait(pid_t child, const HeldSignals& signals, DaemonClient& daemon,
           Descendants& descendants) const {
    int status = 0;
    bool has_checked = false;
    for (model::Nanos pause = 2 * model::kMillisecond; waitpid(child, &status, WNOHANG) == 0;) {
      const std::optional<siginfo_t> signal = signals.Take(pause);
      if (!signal) {
        pause = descendants.Look();
        if (model::Now() - began_ > 3 * model::kSecond && !std::exchange(has_checked, true)) {
          HasMatched(child, daemon, "so far, ");
        }
      } else if (signal->si_signo != SIGCHLD && signal->si_code != SI_KERNEL &&
                 signal->si_pid != child) {
        // What the terminal sends has reached the command already.
        kill(child, signal->si_signo);
      }
    }
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }

  std::string settings_;
  std::string threads_;
  bool has_probes_ = false;
  model::Nanos began_ = 0;
  std::string output_;
  std::optional<int64_t> budget_;
  std::vector<std::string> command_;
};

const Registration<RunCommand> kRun({"run", Group::kRecording, 30,
                                     "Run a command, and record it and every process it starts"});

}  // namespace
}  // namespace tailfin::cli
