// Writes the fuzzers' first inputs into the folders jfr and tfin of the folder named.
#include <fmt/core.h>

#include "format/jfr/writer.hpp"
#include "format/tfin/compression.hpp"
#include "format/tfin/record.hpp"
#include "format/tfin/writer.hpp"
#include "proto/recording.pb.h"
#include "tests/support/sandbox.hpp"
#include "tests/unit/formats/samples.hpp"

namespace tailfin::testing {
namespace {

// The inverse of PackTfin.
std::string UnpackTfin(std::string_view bytes) {
  std::string parts;
  const auto add = [&](char letter, std::string_view part) {
    parts += letter;
    tfin::Append(parts, static_cast<uint16_t>(part.size()));
    parts += part;
  };
  while (!bytes.empty()) {
    const auto header = tfin::Take<tfin::RecordHeader>(bytes);
    std::string_view payload = tfin::Take(bytes, header.payload_size);
    if (header.kind == tfin::RecordKind::kChunkHeader) {
      add('V', std::string(header.version, ' '));
      add('H', payload);
    } else if (header.kind == tfin::RecordKind::kIndex) {
      add('I', tfin::Decompress(payload.substr(0, payload.size() - sizeof(uint32_t))));
    } else {
      const auto size = tfin::Take<uint32_t>(payload);
      const std::string message(tfin::Take(payload, size));
      recording::BlockSummary summary;
      summary.ParseFromString(message);
      add('S', message);
      const std::string_view checkpoint = tfin::Take(payload, summary.checkpoint_size());
      add('C', checkpoint.empty() ? "" : tfin::Decompress(checkpoint));
      const std::string events = payload.empty() ? "" : tfin::Decompress(tfin::TakeFrame(payload));
      add('W', payload);
      add('E', events);
    }
  }
  return parts;
}

void WriteSeeds(const std::string& folder) {
  int number = 0;
  for (const Sample sample : {FeedProfile, FeedDeepStacks, FeedCompoundValues}) {
    const std::string packed = Encode(tfin::MakeWriter, sample);
    ReplaceFile(fmt::format("{}/jfr/seed-{}", folder, ++number), Encode(jfr::MakeWriter, sample));
    ReplaceFile(fmt::format("{}/tfin/seed-{}", folder, number), packed);
    ReplaceFile(fmt::format("{}/tfin/seed-{}-unpacked", folder, number), UnpackTfin(packed));
  }
  for (int version = 1; version <= tfin::kVersion; ++version) {
    const std::string golden = SourcePath(fmt::format("tests/golden/version-{}.tfin", version));
    ReplaceFile(fmt::format("{}/tfin/golden-{}", folder, version),
                UnpackTfin(ReadWholeFile(golden).value()));
  }
}

}  // namespace
}  // namespace tailfin::testing

int main(int argc, char** argv) try {
  tailfin::testing::WriteSeeds(argc > 1 ? argv[1] : ".");
} catch (const std::exception& error) {
  fputs(error.what(), stderr);
  return 1;
}
