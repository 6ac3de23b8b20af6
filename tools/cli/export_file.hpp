// The file behind `-o`.
#pragma once

#include <memory>
#include <string>

#include "common/base/command_line/command_line.hpp"
#include "common/base/output_file.hpp"
#include "format/model/sink.hpp"

namespace tailfin::explain {
class Explainer;
}

namespace tailfin::cli {

struct ExportFormat {
  const char* extension;  // ".pb.gz", in lower case.
  // The output outlives the sink.
  std::unique_ptr<model::Sink> (*make)(Output& output);
  bool is_text = false;
  const char* alias = "";  // Another name for --format.
};

// A format is a constant of this type in any source file of the CLI.
struct FormatRegistration {
  explicit FormatRegistration(const ExportFormat& format) noexcept;
};

// What -o and --format say.
struct ExportTarget {
  // `help` is followed by the extensions.
  void Declare(Options options, const std::string& help, bool is_required);
  // False without -o. Throws if there is a --format for nothing.
  bool IsGiven() const;

  std::string path;
  const ExportFormat* format = nullptr;  // If it is null, the extension tells.
};

class ExportFile {
 public:
  // Fails at once if the file cannot be written, so call it before long work.
  explicit ExportFile(const ExportTarget& target);
  ExportFile(const ExportFile&) = delete;
  ExportFile& operator=(const ExportFile&) = delete;
  ~ExportFile();

  model::Sink& sink() { return both_ ? *both_ : *sink_; }

  // Before the first event, for a file that is to have TellOfFirstProblem.
  void LookForProblems();
  // After Commit.
  void TellOfFirstProblem() const;

  // Finishes the sink and puts the file in its place. Without it nothing is left behind.
  void Commit();

  uint64_t size() const { return file_.size(); }
  const std::string& name() const { return file_.name(); }

 private:
  const ExportFormat& format_;
  OutputFile file_;
  std::unique_ptr<model::Sink> sink_;
  std::unique_ptr<explain::Explainer> explainer_;
  std::unique_ptr<model::Sink> both_;
};

}  // namespace tailfin::cli
