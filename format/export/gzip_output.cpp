#include "format/export/gzip_output.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <new>

namespace tailfin::exports {

GzipOutput::GzipOutput(Output& next) : next_(next), stream_(std::make_unique<z_stream>()) {
  constexpr int kLevel = 3;
  constexpr int kWithGzipHeader = 16;
  if (deflateInit2(stream_.get(), kLevel, Z_DEFLATED, MAX_WBITS + kWithGzipHeader, MAX_MEM_LEVEL,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
}

GzipOutput::~GzipOutput() { deflateEnd(stream_.get()); }

void GzipOutput::Write(std::string_view bytes) { Deflate(bytes, Z_NO_FLUSH); }

void GzipOutput::Finish() { Deflate({}, Z_FINISH); }

void GzipOutput::Deflate(std::string_view bytes, int flush) {
  stream_->next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream_->avail_in = bytes.size();
  std::array<char, 32 << 10> buffer;
  do {
    stream_->next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream_->avail_out = buffer.size();
    deflate(stream_.get(), flush);
    next_.Write({buffer.data(), buffer.size() - stream_->avail_out});
  } while (stream_->avail_out == 0);
}

}  // namespace tailfin::exports
