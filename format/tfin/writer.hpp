#pragma once

#include <memory>

#include "format/base/output_file.hpp"
#include "format/model/sink.hpp"

namespace tailfin::tfin {

// Writes sealed chunks that define what their events use and nothing else.
std::unique_ptr<model::Sink> MakeWriter(Output& output);

}  // namespace tailfin::tfin
