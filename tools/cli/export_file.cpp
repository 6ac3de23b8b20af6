#include "tools/cli/export_file.hpp"

#include <fmt/core.h>

#include <map>

#include "common/base/error.hpp"
#include "common/settings/units.hpp"
#include "format/export/exports.hpp"
#include "format/jfr/writer.hpp"
#include "format/tfin/writer.hpp"
#include "tools/cli/verb.hpp"
#include "tools/explain/explainer.hpp"
#include "tools/explain/printing.hpp"

namespace tailfin::cli {
namespace {

std::map<std::string, ExportFormat>& Formats() {
  static std::map<std::string, ExportFormat> formats;
  return formats;
}

// ".csv, .folded or .jfr"
std::string ListExtensions() {
  std::string list;
  size_t left = Formats().size();
  for (const auto& [extension, format] : Formats()) {
    --left;
    list += extension + (left > 1 ? ", " : left == 1 ? " or " : "");
  }
  return list;
}

// "csv|folded|jfr"
std::string ListFormatNames() {
  std::string list;
  for (const auto& [extension, format] : Formats()) {
    list += (list.empty() ? "" : "|") + extension.substr(1);
  }
  return list;
}

const ExportFormat& FormatNamed(const std::string& typed) {
  const std::string name = Lowercase(Trim(typed));
  for (const auto& [extension, format] : Formats()) {
    if (name == extension || name == extension.substr(1) ||
        (name == format.alias && !name.empty())) {
      return format;
    }
  }
  throw Error("give one of " + ListFormatNames());
}

const ExportFormat& FormatOf(const ExportTarget& target) {
  if (target.format != nullptr) return *target.format;
  const std::string lower = Lowercase(target.path);
  for (const auto& [extension, format] : Formats()) {
    if (lower.ends_with(extension)) return format;
  }
  if (NamesStandardOutput(target.path)) {
    throw Error(
        "standard output has no name that tells the format; add --format " + ListFormatNames(),
        ExitStatus::kUsage);
  }
  throw Error(fmt::format("the name '{}' does not tell the format; end it with {}, or add --format",
                          target.path, ListExtensions()),
              ExitStatus::kUsage);
}

const FormatRegistration kTfin({".tfin", tfin::MakePackingWriter});
const FormatRegistration kJfr({".jfr", jfr::MakeWriter});
const FormatRegistration kJsonLines({".jsonl", exports::MakeJsonLines, true});
const FormatRegistration kFolded({".folded", exports::MakeFolded, true});
const FormatRegistration kCsv({".csv", exports::MakeCsv, true});
const FormatRegistration kPprof({".pb.gz", exports::MakePprof, false, "pprof"});
const FormatRegistration kPerfetto({".pftrace", exports::MakePerfetto, false, "perfetto"});

}  // namespace

FormatRegistration::FormatRegistration(const ExportFormat& format) noexcept {
  Formats().emplace(format.extension, format);
}

void ExportTarget::Declare(Options options, const std::string& help, bool is_required) {
  options.Add(
      {"-o,--output", "FILE",
       fmt::format("{}: a {} file, or - for standard output", help, ListExtensions()), is_required},
      path);
  options.Add({"--format", ListFormatNames(), "The format of -o, if its name does not tell"},
              [this](const std::string& name) { format = &FormatNamed(name); });
}

bool ExportTarget::IsGiven() const {
  if (path.empty() && format != nullptr) {
    throw Error("--format is the format of -o; add -o FILE, or -o - for standard output",
                ExitStatus::kUsage);
  }
  return !path.empty();
}

ExportFile::ExportFile(const ExportTarget& target)
    : format_(FormatOf(target)), file_(target.path), sink_(format_.make(file_)) {
  if (format_.is_text || !file_.is_terminal()) return;
  throw Error(fmt::format("{} is a terminal, and {} is not text; redirect it to a file or a pipe",
                          name(), format_.extension),
              ExitStatus::kUsage);
}

ExportFile::~ExportFile() = default;

void ExportFile::LookForProblems() {
  explainer_ = std::make_unique<explain::Explainer>();
  both_ = std::make_unique<analysis::Tee>(std::vector{sink_.get(), &explainer_->sink()});
}

void ExportFile::TellOfFirstProblem() const {
  const std::vector<explain::Finding> findings = explainer_->Explain();
  if (findings.empty() || !findings[0].is_problem) return;
  const std::string_view format = format_.extension;
  Tell(fmt::format("{}: {}", findings[0].kind, explain::PlainSummary(findings[0])));
  if (format == ".tfin" || format == ".jfr") Tell("`tailfin explain` on that file tells more");
}

void ExportFile::Commit() {
  sink().Finish();
  file_.Commit();
}

}  // namespace tailfin::cli
