#include <fmt/format.h>

#include "common/base/text.hpp"
#include "tools/cli/export_file.hpp"
#include "tools/cli/input.hpp"
#include "tools/cli/overlap_finder.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

class Convert final : public Verb {
 public:
  void Declare(Options options) override {
    options.Add({"FILE", "", "Recordings to join: .tfin or .jfr, gzipped or not", true}, paths_);
    options.Add({"-o,--output", "FILE", "Ends with " + ExportExtensions(), true}, output_);
    input_.DeclareFilters(options);
    input_.DeclareEvents(options);
    options.SetExamples(
        "  tailfin convert app.tfin -o app.jfr\n"
        "  tailfin convert app.jfr --events ObjectAllocationSample -o alloc.folded");
  }

  int Run() override {
    ExportFile file(output_);
    OverlapFinder overlaps(file.sink());
    for (const std::string& path : paths_) {
      input_.Read(path, overlaps);
      if (const auto pids = overlaps.EndFile(); !pids.empty()) {
        Tell(
            fmt::format("{} overlaps an earlier file in time, for process {}, and events that both "
                        "hold count twice; cut it first with `convert --from`",
                        path, fmt::join(pids, ", ")));
      }
    }
    if (input_.events() == 0) {
      throw Error(input_.WhyEmpty(),
                  input_.status() == 0 ? ExitStatus::kFailed : ExitStatus::kCheckFailed);
    }
    file.Commit();
    Tell(fmt::format("wrote {} ({}) from {}", output_, FormatBytes(file.size()),
                     Counted(input_.events(), "event")));
    return input_.status();
  }

 private:
  Input input_;
  std::vector<std::string> paths_;
  std::string output_;
};

const Registration<Convert> kConvert({"convert", Group::kReading, 30,
                                      "Join, cut or export recordings"});

}  // namespace
}  // namespace tailfin::cli
