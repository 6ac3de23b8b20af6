#pragma once

#include <span>
#include <string>
#include <string_view>

namespace tailfin::tfin {

// What is compressed decides how hard a search for matches pays.
enum class Content : bool { kAny, kNames };

// Appends one zstd frame to `out`. The entropy coder starts afresh at each of the ascending
// offsets in `cuts`, which pays where the kind of data changes.
void Compress(std::string_view bytes, std::span<const size_t> cuts, std::string& out,
              Content content = Content::kAny);

// Takes one zstd frame off the front. Throws Malformed.
std::string_view TakeFrame(std::string_view& bytes);

// Throws Malformed unless `frame` is one zstd frame of at most kMaxPartSize bytes of content.
std::string Decompress(std::string_view frame);

}  // namespace tailfin::tfin
