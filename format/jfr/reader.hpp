#pragma once

#include <cstdint>
#include <vector>

#include "common/base/file.hpp"
#include "format/model/sink.hpp"

namespace tailfin::jfr {

// Tailfin counts the metadata ids of a file's chunks up from this. A JVM's are far lower.
inline constexpr uint64_t kFirstMetadataId = 1 << 27;

// The offsets at which files that hold some of the same events may have been joined.
std::vector<uint64_t> FindSeams(const File& file, uint64_t size);

// Feeds `sink` every chunk in the first `size` bytes of `file`, each by its own metadata. Damage is
// reported and skipped; only an I/O error, or a file in a format other than 1.x or 2.x, throws.
void Read(const File& file, uint64_t size, const model::ReadOptions& options, model::Sink& sink);

}  // namespace tailfin::jfr
