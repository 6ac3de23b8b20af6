#include "tools/cli/export_file.hpp"

#include <fmt/core.h>

#include <map>

#include "common/base/error.hpp"
#include "common/settings/units.hpp"
#include "format/export/exports.hpp"
#include "format/jfr/writer.hpp"
#include "format/tfin/writer.hpp"

namespace tailfin::cli {
namespace {

std::map<std::string, ExportFormat>& Formats() {
  static std::map<std::string, ExportFormat> formats;
  return formats;
}

const ExportFormat& FormatOf(const std::string& path) {
  const std::string lower = Lowercase(path);
  for (const auto& [extension, format] : Formats()) {
    if (lower.ends_with(extension)) return format;
  }
  throw Error(fmt::format("the name '{}' does not tell the format; end it with {}", path,
                          ExportExtensions()),
              ExitStatus::kUsage);
}

const FormatRegistration kTfin({".tfin", tfin::MakePackingWriter});
const FormatRegistration kJfr({".jfr", jfr::MakeWriter});
const FormatRegistration kJsonLines({".jsonl", exports::MakeJsonLines});
const FormatRegistration kFolded({".folded", exports::MakeFolded});
const FormatRegistration kCsv({".csv", exports::MakeCsv});
const FormatRegistration kPprof({".pb.gz", exports::MakePprof});
const FormatRegistration kPerfetto({".pftrace", exports::MakePerfetto});

}  // namespace

FormatRegistration::FormatRegistration(const ExportFormat& format) noexcept {
  Formats().emplace(format.extension, format);
}

std::string ExportExtensions() {
  std::string list;
  size_t left = Formats().size();
  for (const auto& [extension, format] : Formats()) {
    --left;
    list += extension + (left > 1 ? ", " : left == 1 ? " or " : "");
  }
  return list;
}

ExportFile::ExportFile(const std::string& path)
    : format_(FormatOf(path)), file_(path), sink_(format_.make(file_)) {}

void ExportFile::Commit() {
  sink_->Finish();
  file_.Commit();
}

}  // namespace tailfin::cli
