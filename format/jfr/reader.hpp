#pragma once

#include <cstdint>

#include "common/base/file.hpp"
#include "format/model/sink.hpp"

namespace tailfin::jfr {

// Feeds `sink` every chunk in the first `size` bytes of `file`, each by its own metadata. Damage is
// reported and skipped; only an I/O error, or a file in a format other than 1.x or 2.x, throws.
void Read(const File& file, uint64_t size, const model::ReadOptions& options, model::Sink& sink);

}  // namespace tailfin::jfr
