#include <fmt/core.h>

#include "common/base/text.hpp"
#include "tools/cli/export_file.hpp"
#include "tools/cli/input.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

class Repair final : public Verb {
 public:
  void Declare(Options options) override {
    input_.Declare(options);
    output_.Declare(options, "Where to write", true);
  }

  int Run() override {
    ExportFile file(output_);
    input_.Read(file.sink());
    if (input_.events() == 0) {
      throw Error(input_.WhyEmpty(),
                  input_.status() == 0 ? ExitStatus::kFailed : ExitStatus::kCheckFailed);
    }
    file.Commit();
    const uint64_t unread = input_.damaged_bytes();
    Tell(fmt::format("saved {} in {}; {}", Counted(input_.events(), "event"), file.name(),
                     unread == 0 ? "all that the file holds could be read"
                                 : FormatBytes(unread) + " could not be read"));
    return 0;
  }

 private:
  Input input_;
  ExportTarget output_;
};

const Registration<Repair> kRepair({"repair", Group::kReading, 90,
                                    "Save what is readable of a damaged or unfinished recording"});

}  // namespace
}  // namespace tailfin::cli
