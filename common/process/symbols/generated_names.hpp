// The names that runtimes give their generated code in a perf map.
#pragma once

#include <string_view>

#include "common/process/symbols/source_frame.hpp"

namespace tailfin::symbols {

// For generated code of Node.js that no perf map names.
inline constexpr std::string_view kUnnamedJavaScript =
    "[JavaScript: start node with --perf-basic-prof]";

// V8 compiles a function up to four times, and writes the tier and the place into each name, as in
// "JS:*parse /srv/app.js:12:14". All of them are `app.parse`. Other names stay as they are.
SourceFrame ParseGeneratedName(std::string_view name);

}  // namespace tailfin::symbols
