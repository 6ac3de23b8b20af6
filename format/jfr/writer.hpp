#pragma once

#include <memory>

#include "common/base/output_file.hpp"
#include "format/model/sink.hpp"

namespace tailfin::jfr {

// Writes format 2.1, in chunks that each stand alone and belong to one process.
std::unique_ptr<model::Sink> MakeWriter(Output& output);

}  // namespace tailfin::jfr
