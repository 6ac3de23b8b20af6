#include <fmt/core.h>

#include "common/base/text.hpp"
#include "format/input/recording_file.hpp"
#include "tools/cli/input.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

// It declines totals, so every event is decoded.
struct ChunkCounter final : model::Sink {
  void BeginChunk(const model::Chunk& /*chunk*/) override { ++chunks; }
  void Write(const model::Chunk& /*chunk*/, const model::Batch& /*batch*/) override {}
  uint64_t chunks = 0;
};

class Verify final : public Verb {
 public:
  void Declare(Options options) override { input_.Declare(options); }

  int Run() override {
    ChunkCounter counter;
    input_.BeStrict();
    try {
      input_.Read(counter);
    } catch (const NotARecording& error) {
      throw Error(error.what(), ExitStatus::kCheckFailed);
    }
    const std::string content = fmt::format("{} in {}", Counted(input_.events(), "event"),
                                            Counted(counter.chunks, "chunk"));
    if (input_.damaged_places() == 0) {
      fmt::print("{}: OK, {}\n", input_.path(), content);
    } else {
      fmt::print("{}: damaged in {}; `tailfin repair` can save {}\n", input_.path(),
                 Counted(input_.damaged_places(), "place"), content);
    }
    return input_.status();
  }

 private:
  Input input_;
};

const Registration<Verify> kVerify({"verify", Group::kReading, 80,
                                    "Check that a recording is whole and each chunk stands alone"});

}  // namespace
}  // namespace tailfin::cli
