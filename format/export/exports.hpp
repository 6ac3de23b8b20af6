// The formats that other tools read. docs/reading.md describes each. `output` outlives the sink.
#pragma once

#include <memory>

#include "common/base/output_file.hpp"
#include "format/model/sink.hpp"

namespace tailfin::exports {

// For people; at most `stack_depth` frames of each stack.
std::unique_ptr<model::Sink> MakePlainText(Output& output, size_t stack_depth);
std::unique_ptr<model::Sink> MakeJsonLines(Output& output);
std::unique_ptr<model::Sink> MakeFolded(Output& output);
std::unique_ptr<model::Sink> MakeCsv(Output& output);
std::unique_ptr<model::Sink> MakePprof(Output& output);
std::unique_ptr<model::Sink> MakePerfetto(Output& output);

}  // namespace tailfin::exports
