#include "tools/cli/export_file.hpp"
#include "tools/report/page.hpp"

namespace tailfin::cli {
namespace {

const FormatRegistration kHtml({".html", report::MakeWriter, true});

}  // namespace
}  // namespace tailfin::cli
