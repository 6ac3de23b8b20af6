// The file behind `-o`.
#pragma once

#include <memory>
#include <string>

#include "common/base/output_file.hpp"
#include "format/model/sink.hpp"

namespace tailfin::cli {

struct ExportFormat {
  const char* extension;  // ".pb.gz", in lower case.
  // The output outlives the sink.
  std::unique_ptr<model::Sink> (*make)(Output& output);
};

// A format is a constant of this type in any source file of the CLI.
struct FormatRegistration {
  explicit FormatRegistration(const ExportFormat& format) noexcept;
};

// ".csv, .folded or .jfr", for help texts.
std::string ExportExtensions();

class ExportFile {
 public:
  // The extension picks the format. Fails at once if `path` cannot be written, so call it before
  // long work.
  explicit ExportFile(const std::string& path);

  model::Sink& sink() { return *sink_; }

  // Finishes the sink and puts the file in its place. Without it nothing is left behind.
  void Commit();

  uint64_t size() const { return file_.size(); }

 private:
  const ExportFormat& format_;
  OutputFile file_;
  std::unique_ptr<model::Sink> sink_;
};

}  // namespace tailfin::cli
