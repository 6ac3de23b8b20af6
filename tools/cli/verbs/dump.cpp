#include <fmt/core.h>

#include "tools/cli/daemon_client.hpp"
#include "tools/cli/dumping.hpp"
#include "tools/cli/recording_options.hpp"
#include "tools/cli/time_option.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

class Dump final : public Verb {
 public:
  void Declare(Options options) override {
    DeclarePid(options, pid_, false);
    options.AddFlag("--all", "Every process, in the place of PID", all_);
    options.AddDuration(
        {"--last", "DURATION", "Only this long before now, or before the process ended"},
        window_.last);
    options.Add({"--from", "TIME", "Only from this time on, such as 14:30 or 2026-01-02T14:30:00Z"},
                [this](const std::string& text) { window_.range.from = ParseTime(text); });
    options.Add({"--to", "TIME", "Only up to this time"},
                [this](const std::string& text) { window_.range.to = ParseTime(text); });
    options.Add(
        {"-o,--output", "FILE", "Its extension picks the format: " + ExportExtensions(), true},
        output_);
    options.SetExamples(
        "  tailfin dump 4242 --last 2m -o incident.jfr\n"
        "  tailfin dump --all --from 14:30 --to 14:35 -o host.tfin");
  }

  int Run() override {
    if (all_ == (pid_ != 0)) throw Error("give either a PID or --all", ExitStatus::kUsage);
    if (window_.last && window_.range != model::TimeRange()) {
      throw Error("give either --last, or --from and --to", ExitStatus::kUsage);
    }
    if (window_.range.empty())
      throw Error("--from is later than --to; swap them", ExitStatus::kUsage);
    ExportFile file(output_);
    const control::Reply reply = DaemonClient::ConnectOrStart().Flush(pid_);
    if (reply.streams().empty()) {
      throw Error(
          all_ ? "nothing has been recorded; `tailfin attach PID` begins"
               : fmt::format("process {} has not been recorded; `tailfin ls` shows which have",
                             pid_));
    }
    const DumpResult result = ReadStreams(reply, window_, file.sink());
    if (result.events == 0 && result.is_incomplete) return static_cast<int>(ExitStatus::kFailed);
    if (result.events == 0 && result.held.empty()) {
      throw Error("no event has been recorded yet; try again when the process has done some work");
    }
    if (result.events == 0) {
      throw Error(fmt::format("the window holds no event; choose one between {} and {}",
                              FormatTime(result.held.from), FormatTime(result.held.to)));
    }
    return CommitDump(file, output_, result);
  }

 private:
  pid_t pid_ = 0;
  bool all_ = false;
  DumpWindow window_;
  std::string output_;
};

const Registration<Dump> kDump({"dump", Group::kRecording, 20,
                                "Save what a process has recorded, even if it hangs or is dead"});

}  // namespace
}  // namespace tailfin::cli
