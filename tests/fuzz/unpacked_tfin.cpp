#include "tests/fuzz/unpacked_tfin.hpp"

#include <algorithm>

#include "format/jfr/encoding.hpp"
#include "format/tfin/compression.hpp"
#include "format/tfin/record.hpp"

namespace tailfin::testing {
namespace {

using tfin::RecordKind;

std::string Compressed(std::string_view bytes) {
  std::string frame;
  if (!bytes.empty()) tfin::Compress(bytes, {}, frame);
  return frame;
}

std::string Block(std::string_view summary, std::string_view checkpoint, std::string_view events) {
  constexpr uint8_t kCheckpointSizeTag = 5 << 3;
  const std::string frame = Compressed(checkpoint);
  // The last value of a protobuf field counts, and small varints are alike in both formats.
  jfr::Encoder message;
  message.Bytes(summary);
  message.Byte(kCheckpointSizeTag);
  message.Varint(frame.size());
  std::string payload;
  tfin::Append(payload, static_cast<uint32_t>(message.size()));
  return payload.append(message.bytes()) + frame + Compressed(events);
}

}  // namespace

std::string PackTfin(std::string_view parts) {
  std::string file;
  std::string_view summary, checkpoint, bits;
  uint16_t version = tfin::kVersion;
  while (parts.size() >= 3) {
    const char letter = tfin::Take<char>(parts);
    const size_t size = tfin::Take<uint16_t>(parts);
    const std::string_view part = tfin::Take(parts, std::min(size, parts.size()));
    if (letter == 'H') file += MakeRecord(RecordKind::kChunkHeader, version, part);
    if (letter == 'I') file += MakeRecord(RecordKind::kIndex, version, Compressed(part) + "size");
    if (letter == 'X') file += part;
    if (letter == 'S') summary = part;
    if (letter == 'C') checkpoint = part;
    if (letter == 'W') bits = part;
    if (letter == 'V') version = part.size();
    if (letter == 'E')
      file +=
          MakeRecord(RecordKind::kBlock, version, Block(summary, checkpoint, part).append(bits));
  }
  return file;
}

}  // namespace tailfin::testing
