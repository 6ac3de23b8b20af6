#include "tests/fuzz/exercise.hpp"

#include <fmt/core.h>

#include <array>
#include <cstdlib>

#include "common/base/error.hpp"
#include "format/export/exports.hpp"
#include "format/jfr/writer.hpp"
#include "format/model/filter.hpp"
#include "format/tfin/writer.hpp"
#include "tests/unit/formats/samples.hpp"

namespace tailfin::testing {
namespace {

// A small file may truly hold millions of events, and listing them would teach nothing.
constexpr size_t kMaxEvents = 20'000;
constexpr size_t kMaxOutput = 16 << 20;

struct Enough {};

struct BoundedOutput final : Output {
  void Write(std::string_view more) override {
    if (bytes.size() + more.size() > kMaxOutput) throw Enough();
    bytes += more;
  }
  std::string bytes;
};

struct BoundedSink final : model::Sink {
  explicit BoundedSink(model::Sink* next_sink) : next(next_sink) {}
  void BeginChunk(const model::Chunk& chunk) override {
    if (next != nullptr) next->BeginChunk(chunk);
  }
  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    if ((events += batch.rows()) > kMaxEvents) throw Enough();
    if (next != nullptr) next->Write(chunk, batch);
  }
  void EndChunk(const model::Chunk& chunk) override {
    if (next != nullptr) next->EndChunk(chunk);
  }
  model::Sink* next;
  size_t events = 0;
};

void Fail(const std::string& why) {
  fmt::print(stderr, "a written .tfin does not read back: {}\n", why);
  abort();
}

constexpr std::array<MakeSink, 8> kWriters{tfin::MakeWriter,
                                           jfr::MakeWriter,
                                           exports::MakeJsonLines,
                                           exports::MakeFolded,
                                           exports::MakeCsv,
                                           exports::MakePprof,
                                           exports::MakePerfetto,
                                           [](Output& output) { return exports::MakePlainText(output, SIZE_MAX); }};

}  // namespace

void Exercise(decltype(&tfin::Read) read, std::string_view bytes) {
  const size_t choice = std::hash<std::string_view>()(bytes);
  const MakeSink make = kWriters.at(choice % kWriters.size());
  BoundedOutput output;
  const auto writer = make(output);
  model::Filter filter;
  if ((choice & 0x100) != 0)
    filter.thread = [](const model::Thread& t) { return t.os_id % 2 != 0; };
  model::FilterSink filtered(filter, *writer);
  BoundedSink bounded(&filtered);
  try {
    read(FileWith(bytes), bytes.size(), {.strict = (choice & 0x200) != 0}, bounded);
    writer->Finish();
  } catch (const Error&) {
    return;  // A refusal is a right answer.
  } catch (const Enough&) {
    return;
  }
  if (make != tfin::MakeWriter) return;
  BoundedSink counter(nullptr);
  tfin::Read(FileWith(output.bytes), output.bytes.size(),
             {.on_damage = [](const model::Damage& damage) { Fail(damage.reason); }}, counter);
  if (counter.events != filtered.events_passed()) Fail("events are missing");
}

}  // namespace tailfin::testing
