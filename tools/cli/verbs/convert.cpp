#include <fmt/format.h>

#include "common/base/text.hpp"
#include "tools/cli/export_file.hpp"
#include "tools/cli/input.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

class Convert final : public Verb {
 public:
  void Declare(Options options) override {
    options.Add({"FILE", "", "Recordings to join: .tfin or .jfr, gzipped or not", true}, paths_);
    output_.Declare(options, "Where to write", true);
    input_.DeclareFilters(options);
    input_.DeclareEvents(options);
    options.SetExamples(
        "  tailfin convert app.tfin -o app.jfr\n"
        "  tailfin convert app.jfr --events ObjectAllocationSample -o alloc.folded");
  }

  int Run() override {
    ExportFile file(output_);
    input_.Read(paths_, file.sink());
    if (input_.events() == 0) {
      throw Error(input_.WhyEmpty(),
                  input_.status() == 0 ? ExitStatus::kFailed : ExitStatus::kCheckFailed);
    }
    file.Commit();
    Tell(fmt::format(
        "wrote {} ({}) from {}{}", file.name(), FormatBytes(file.size()),
        Counted(input_.events(), "event"),
        input_.repeats() == 0 ? "" : ", and left out " + Counted(input_.repeats(), "repeat")));
    return input_.status();
  }

 private:
  Input input_;
  std::vector<std::string> paths_;
  ExportTarget output_;
};

const Registration<Convert> kConvert({"convert", Group::kReading, 30,
                                      "Join, cut or export recordings"});

}  // namespace
}  // namespace tailfin::cli
