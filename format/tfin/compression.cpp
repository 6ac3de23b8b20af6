#include "format/tfin/compression.hpp"

#include <zstd.h>

#include <memory>

#include "common/base/error.hpp"
#include "format/tfin/record.hpp"

namespace tailfin::tfin {
namespace {

// Columns gain from entropy coding and from long runs. Searching them harder, or taking the short
// matches that chance provides, costs both time and bytes.
constexpr int kLevel = 1;
constexpr int kShortestMatchInColumns = 7;
// Names repeat in pieces, and come slowly. A flood of them must not hold up a drain.
constexpr int kLevelForNames = 6;
constexpr size_t kMostNames = 1 << 20;

size_t Check(size_t result) {
  if (ZSTD_isError(result) != 0) {
    throw Error(std::string("cannot compress: ") + ZSTD_getErrorName(result));
  }
  return result;
}

}  // namespace

void Compress(std::string_view bytes, std::span<const size_t> cuts, std::string& out,
              Content content) {
  if (bytes.size() > kMaxPartSize) throw Error("a block exceeds the format's limit of 128 MiB");
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  Check(ZSTD_CCtx_reset(context.get(), ZSTD_reset_session_and_parameters));
  const bool has_names = content == Content::kNames;
  Check(ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel,
                               has_names && bytes.size() <= kMostNames ? kLevelForNames : kLevel));
  if (!has_names && !cuts.empty()) {
    Check(ZSTD_CCtx_setParameter(context.get(), ZSTD_c_minMatch, kShortestMatchInColumns));
  }
  Check(ZSTD_CCtx_setPledgedSrcSize(context.get(), bytes.size()));

  constexpr size_t kBlockHeaderSize = 3;
  const size_t start = out.size();
  out.resize(start + ZSTD_compressBound(bytes.size()) + kBlockHeaderSize * (cuts.size() + 1));
  ZSTD_outBuffer output{out.data(), out.size(), start};
  ZSTD_inBuffer input{bytes.data(), 0, 0};
  const auto compress_up_to = [&](size_t end, ZSTD_EndDirective directive) {
    input.size = end;
    if (Check(ZSTD_compressStream2(context.get(), &output, &input, directive)) != 0) {
      throw Error("cannot compress: the output outgrew its bound");
    }
  };
  for (const size_t cut : cuts) compress_up_to(cut, ZSTD_e_flush);
  compress_up_to(bytes.size(), ZSTD_e_end);
  out.resize(output.pos);
}

std::string_view TakeFrame(std::string_view& bytes) {
  const size_t size = ZSTD_findFrameCompressedSize(bytes.data(), bytes.size());
  if (ZSTD_isError(size) != 0) throw Malformed("a compressed part does not decompress");
  return Take(bytes, size);
}

std::string Decompress(std::string_view frame) {
  // The values for "unknown" and "error" are both above the limit.
  const uint64_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > kMaxPartSize) throw Malformed("a compressed part states no size, or over 128 MiB");
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  std::string bytes(size, '\0');
  if (ZSTD_decompressDCtx(context.get(), bytes.data(), size, frame.data(), frame.size()) != size) {
    throw Malformed("a compressed part does not decompress");
  }
  return bytes;
}

}  // namespace tailfin::tfin
