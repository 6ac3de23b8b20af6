#include <fmt/core.h>

#include "tools/cli/dumping.hpp"
#include "tools/cli/recording_options.hpp"
#include "tools/cli/targets.hpp"
#include "tools/cli/time_option.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

class Dump final : public Verb {
 public:
  void Declare(Options options) override {
    options.Add({"PID", "", "The ids of processes, or that of a snapshot such as s1"}, words_);
    targets_.DeclareSelectors(options);
    options.AddFlag("--all", "Every process, in the place of PID", all_);
    options.AddDuration(
        {"--last", "DURATION", "Only this long before now, or before the process ended"},
        window_.last);
    options.Add({"--from", "TIME", "Only from this time on, such as 14:30 or 2026-01-02T14:30:00Z"},
                [this](const std::string& text) { window_.range.from = ParseTime(text); });
    options.Add({"--to", "TIME", "Only up to this time"},
                [this](const std::string& text) { window_.range.to = ParseTime(text); });
    options.AddFlag("--holders", "First pause the JVM, and find what holds its heap", holders_);
    output_.Declare(options, "Where to write", true);
    options.SetExamples(
        "  tailfin dump 4242 --last 2m -o incident.jfr\n"
        "  tailfin dump --service shop --last 5m -o shop.html\n"
        "  tailfin dump s1 -o hang.html\n"
        "  tailfin dump --all --from 14:30 --to 14:35 -o host.tfin");
  }

  int Run() override {
    if (words_.size() == 1) snapshot_ = ParseSnapshotId(words_[0]);
    if (!snapshot_) targets_.AddPids(words_);
    targets_.Check(true);
    const pid_t pid = targets_.only_pid();
    if ((all_ ? 1 : 0) + (snapshot_ ? 1 : 0) + (targets_.empty() ? 0 : 1) != 1)
      throw Error("give either a PID, a selector, a snapshot or --all", ExitStatus::kUsage);
    if (window_.last && window_.range != model::TimeRange()) {
      throw Error("give either --last, or --from and --to", ExitStatus::kUsage);
    }
    if (window_.range.empty())
      throw Error("--from is later than --to; swap them", ExitStatus::kUsage);
    if (holders_ && (pid == 0 || window_.range.to < window_.now)) {
      throw Error("--holders pauses one JVM now; give its PID, and no --to in the past",
                  ExitStatus::kUsage);
    }
    ExportFile file(output_);
    file.LookForProblems();
    DaemonClient daemon = targets_.Connect();
    const control::Reply reply = snapshot_ ? OpenSnapshot(daemon, *snapshot_, window_)
                                 : holders_
                                     ? daemon.FlushWithThreads(pid, true)
                                     : targets_.Flush(daemon, window_.range.to > window_.now);
    if (targets_.has_selector()) window_.CountBackFromLastOf(reply);
    if (reply.streams().empty()) throw Error(ExplainMissingRecording(daemon, pid));
    if (holders_ && !reply.streams().rbegin()->has_agent()) {
      Tell(fmt::format("the dump has no holders, since process {} is no running JVM with the agent",
                       pid));
    }
    const DumpResult result = ReadStreams(daemon, reply, window_, file.sink());
    if (result.events == 0 && result.is_incomplete) return static_cast<int>(ExitStatus::kFailed);
    if (result.events == 0 && result.held.empty()) {
      const auto has_evicted = [](const auto& stream) { return stream.evicted_events() != 0; };
      throw Error(
          std::ranges::any_of(reply.streams(), has_evicted)
              ? "all events have been evicted; a larger --budget or --keep for `tailfin "
                "daemon start` keeps more"
              : "no event has been recorded yet; try again when the process has done some work");
    }
    if (result.events == 0) {
      throw Error(fmt::format("the window holds no event; choose one between {} and {}",
                              FormatTime(result.held.from), FormatTime(result.held.to)));
    }
    return CommitDump(file, result);
  }

 private:
  std::optional<uint64_t> snapshot_;
  std::vector<std::string> words_;
  Targets targets_;
  bool all_ = false;
  bool holders_ = false;
  DumpWindow window_;
  ExportTarget output_;
};

const Registration<Dump> kDump({"dump", Group::kRecording, 20,
                                "Save what a process has recorded, even if it hangs or is dead"});

}  // namespace
}  // namespace tailfin::cli
