#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/base/output_file.hpp"
#include "format/model/sink.hpp"

namespace tailfin::tfin {

// Writes sealed chunks that define what their events use and nothing else, with a block for each
// batch.
std::unique_ptr<model::Sink> MakeWriter(Output& output);

// The same, but small batches share a block. Each block is compressed alone, so a quiet process,
// which gets one every second, then takes much less room.
std::unique_ptr<model::Sink> MakePackingWriter(Output& output);

// The one sealed chunk of a file, which was begun at `start`, in as few blocks. Nothing if it is
// damaged: the repair of that is for a reader to report.
std::optional<std::string> Repack(const File& file, model::Nanos start);

}  // namespace tailfin::tfin
