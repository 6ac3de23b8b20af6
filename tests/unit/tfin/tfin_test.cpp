#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <bit>
#include <random>

#include "common/base/error.hpp"
#include "format/model/filter.hpp"
#include "format/model/loss.hpp"
#include "format/tfin/chunk_encoder.hpp"
#include "format/tfin/compression.hpp"
#include "format/tfin/reader.hpp"
#include "format/tfin/record.hpp"
#include "format/tfin/writer.hpp"
#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {
namespace {

using model::FieldKind;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr model::Nanos kStart = 1'800'000'000 * model::kSecond;

model::Chunk MakeChunk(uint32_t pid) {
  model::Chunk chunk{.process = {pid, "app", "host", pid}, .range = {}, .constants = {}};
  model::Constants& c = chunk.constants;
  c.types.Add({"app.Request",
               "",
               true,
               true,
               "eventThread",
               {{"id"}, {"load", FieldKind::kDouble}, {"path", FieldKind::kString}}});
  c.threads.Add({.trace_id = 1, .os_id = pid, .os_name = "main"});
  const model::Id holder = c.classes.Add({.trace_id = 1, .name = "com.acme.Svc"});
  std::vector<model::Id> frames;
  for (int depth = 0; depth < 30; ++depth) {
    const model::Id method = c.methods.Add({.name = "m" + std::to_string(depth), .holder = holder});
    frames.insert(frames.begin(), c.frames.Add({.method = method, .line = depth}));
    c.stacks.Add({frames});
  }
  return chunk;
}

model::Batch MakeBatch(uint64_t first_id, uint64_t rows) {
  model::Batch batch;
  model::EventTable& table = batch.tables.emplace_back(1, 3);
  for (uint64_t id = first_id; id < first_id + rows; ++id) {
    table.AddRow({kStart + id * 1000, 10, 1, id % 30 + 1, id,
                  std::bit_cast<uint64_t>(static_cast<double>(id) / 4),
                  batch.strings.Add("/p" + std::to_string(id))});
  }
  return batch;
}

void Feed(model::Sink& sink, uint32_t pid) {
  const model::Chunk chunk = MakeChunk(pid);
  sink.BeginChunk(chunk);
  for (uint64_t first = 0; first < 30; first += 10) sink.Write(chunk, MakeBatch(first, 10));
  sink.EndChunk(chunk);
}

std::string Encoded(uint32_t pid) {
  StringOutput output;
  Feed(*tfin::MakeWriter(output), pid);
  return output.bytes;
}

std::vector<Event> Expected(std::initializer_list<uint32_t> pids) {
  Recording recording;
  for (const uint32_t pid : pids) Feed(recording, pid);
  return recording.events;
}

Recording Decode(std::string_view bytes) {
  const File file = FileWith(bytes);
  return Recording::Load("/proc/self/fd/" + std::to_string(file.fd()));
}

TEST(Tfin, JoinedFilesReadAsOneRecording) {
  const Recording recording = Decode(Encoded(7) + Encoded(8) + Encoded(8));
  EXPECT_EQ(recording.events, Expected({7, 8, 8}));
  EXPECT_EQ(recording.chunks.size(), 3);
  EXPECT_THAT(recording.damage, IsEmpty());
}

TEST(Tfin, AnyColumnSurvives) {
  const auto property = [](const std::vector<int64_t>& values, uint8_t shift, bool counts_up) {
    const model::Chunk chunk = MakeChunk(1);
    model::Batch batch;
    model::EventTable& table = batch.tables.emplace_back(1, 3);
    uint64_t sum = 0;
    for (const int64_t value : values) {
      const auto cell = static_cast<uint64_t>(value >> (shift % 64));
      sum += cell;
      table.AddRow({static_cast<uint64_t>(kStart + (value >> 8)), cell >> 40, 1, 0,
                    counts_up ? sum : cell, cell, 0});
    }
    StringOutput output;
    Recording expected;
    tfin::MakeWriter(output)->Write(chunk, batch);
    expected.Write(chunk, batch);
    RC_ASSERT(Decode(output.bytes).events == expected.events);
  };
  rc::detail::TestParams seeded;
  seeded.seed = 1;
  seeded.maxSize = 700;
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata{}, seeded);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << result;
}

// Enough rows and constants for every encoding, with what is awkward for each.
struct Variety {
  explicit Variety(uint64_t seed) : random(seed) {
    model::Constants& c = chunk.constants;
    c.types.Add({"app.Varied", "", true, true, "eventThread", {{"noise"}, {"runs"}, {"cycle"}}});
    c.threads.Add({.trace_id = 1, .os_id = 1, .os_name = "main"});
    const model::Id module = c.native_modules.Add({.path = "/lib/libx.so"});
    std::vector<model::Id> frames;
    for (uint32_t index = 0; index < kStacks; ++index) {
      const std::string name = std::string("a\0\1\1", index % 5) + std::to_string(index);
      if (index % 3 == 0) c.classes.Add({random(), name, 0, 0, ~index, index % 2 == 0});
      const auto holder = static_cast<model::Id>(1 + random() % c.classes.count());
      if (index % 2 == 0)
        c.methods.Add({random(), name, holder, "()V", index, index % 4 == 0, module, name});
      frames.resize(random() % (frames.size() + 1));
      frames.push_back(c.frames.Add({static_cast<model::Id>(1 + random() % c.methods.count()),
                                     static_cast<int32_t>(random()) >> index % 32,
                                     static_cast<int32_t>(index) - 1,
                                     static_cast<model::FrameKind>(index % 7), module, random()}));
      c.stacks.Add({{frames.rbegin(), frames.rend()}, index % 3 == 0});
    }
  }

  model::Batch Batch(uint64_t rows, int noise_bits) {
    model::Batch batch;
    model::EventTable& table = batch.tables.emplace_back(1, 3);
    for (uint64_t row = 0; row < rows; ++row) {
      const uint64_t noise = random() >> (64 - noise_bits);
      const uint64_t shift = random() % noise_bits;
      table.AddRow({kStart + row * 1000 + noise % 999, random() % 2000, 1, 1 + row % kStacks,
                    row % 2 == 0 ? noise : noise >> shift, row / 100 % 2 << 63, row % 7 * 100'003});
    }
    return batch;
  }

  static constexpr uint32_t kStacks = 60;
  std::mt19937_64 random;
  model::Chunk chunk{.process = {1, "app", "host", 1}, .range = {}, .constants = {}};
};

void FeedVariety(model::Sink& sink, uint64_t seed, uint64_t rows, int noise_bits) {
  Variety variety(seed);
  sink.BeginChunk(variety.chunk);
  for (int block = 0; block < 2; ++block)
    sink.Write(variety.chunk, variety.Batch(rows, noise_bits));
  sink.EndChunk(variety.chunk);
}

TEST(Tfin, LongColumnsOfEveryWidthSurvive) {
  for (int bits = 1; bits <= 64; ++bits) {
    StringOutput output;
    Recording expected;
    FeedVariety(*tfin::MakeWriter(output), bits, 500 + 3 * bits, bits);
    FeedVariety(expected, bits, 500 + 3 * bits, bits);
    ASSERT_EQ(Decode(output.bytes).events, expected.events) << bits;
  }
}

TEST(Tfin, EveryFieldOfAListedConstantSurvives) {
  const model::Constants written = Variety(1).chunk.constants;
  const std::string bytes = tfin::Decompress(tfin::CheckpointWriter().Next(written));
  ASSERT_EQ(bytes.at(0), 0) << "it has no lists";
  model::Constants read;
  tfin::CheckpointReader(read).Read(bytes);
  const auto expect_equal = [&](auto table, auto fields) {
    ASSERT_EQ((read.*table).count(), (written.*table).count());
    for (model::Id id = 1; id <= (read.*table).count(); ++id) {
      EXPECT_TRUE(fields((read.*table)[id]) == fields((written.*table)[id])) << id;
    }
  };
  expect_equal(&model::Constants::classes, [](const model::Class& c) {
    return std::tie(c.trace_id, c.name, c.class_loader, c.package, c.modifiers, c.hidden);
  });
  expect_equal(&model::Constants::methods, [](const model::Method& m) {
    return std::tie(m.trace_id, m.name, m.holder, m.descriptor, m.modifiers, m.hidden,
                    m.native_module, m.source_file);
  });
  expect_equal(&model::Constants::frames, std::identity());
  expect_equal(&model::Constants::stacks,
               [](const model::Stack& s) { return std::tie(s.frames, s.truncated); });
}

TEST(Tfin, APatternInALongColumnStillCompresses) {
  Variety variety(1);
  std::vector<uint64_t> pattern(20);
  for (uint64_t& number : pattern) number = variety.random() >> 40;
  model::Batch batch;
  model::EventTable& table = batch.tables.emplace_back(1, 1);
  for (size_t row = 0; row < 10'000; ++row) table.AddRow({0, 0, 0, 0, pattern[row % 20]});
  tfin::ColumnHabits habits;
  for (int block = 0; block < 300; ++block) {
    std::string bytes;
    tfin::EncodeEvents(batch, 0, habits, bytes);
    ASSERT_LT(bytes.size(), 300) << block;
  }
}

// A checksum is no defence against a file that was made to be wrong.
TEST(Tfin, AnyChangeBehindTheChecksumIsReadOrRefused) {
  Variety variety(1);
  const std::string checkpoint =
      tfin::Decompress(tfin::CheckpointWriter().Next(variety.chunk.constants));
  std::string part;
  tfin::ColumnHabits habits;
  tfin::EncodeEvents(variety.Batch(600, 20), kStart, habits, part);
  std::string_view coded = part;
  const std::string columns = tfin::Decompress(tfin::TakeFrame(coded));
  ASSERT_FALSE(coded.empty());
  const auto count_refusals = [&](const std::string& whole, const auto& read) {
    int refusals = 0;
    for (int round = 0; round < 1000; ++round) {
      std::string bytes = whole;
      const size_t at = variety.random() % bytes.size();
      bytes[at] = static_cast<char>(variety.random());
      try {
        read(bytes);
      } catch (const tfin::Malformed&) {
        ++refusals;
      }
    }
    return refusals;
  };
  const auto read_events = [](std::string_view decompressed, std::string_view bits) {
    std::string bytes;
    tfin::Compress(decompressed, {}, bytes);
    tfin::DecodeEvents(bytes.append(bits), kStart, {{1, 600, 3}});
  };
  EXPECT_GT(count_refusals(checkpoint,
                           [](std::string_view bytes) {
                             model::Constants constants;
                             tfin::CheckpointReader(constants).Read(bytes);
                           }),
            0);
  EXPECT_GT(count_refusals(columns, [&](std::string_view bytes) { read_events(bytes, coded); }), 0);
  EXPECT_THROW(read_events(columns, coded.substr(0, coded.size() - 1)), tfin::Malformed);
}

// Files of format version 2 must read the same for good.
TEST(Tfin, ReadsTheGoldenFileOfVersion2) {
  Recording expected;
  FeedVariety(expected, 2, 600, 20);
  const Recording golden = Recording::Load(SourcePath("tests/golden/version-2.tfin"));
  EXPECT_EQ(golden.events, expected.events);
  EXPECT_THAT(golden.damage, IsEmpty());
}

TEST(Tfin, EveryFlippedByteIsReportedAndCostsOneBlock) {
  const std::string whole = Encoded(7);
  const std::vector<Event> expected = Expected({7});
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string bytes = whole;
    bytes[at] ^= 0x10;
    const Recording recording = Decode(bytes);
    ASSERT_FALSE(recording.damage.empty()) << at;
    ASSERT_GE(recording.events.size(), 20) << at;
    for (const Event& event : recording.events) {
      const Event& original = expected.at(event.Number("id"));
      ASSERT_EQ(event.fields, original.fields) << at;
      ASSERT_EQ(event.pid, 7) << at;
    }
  }
}

TEST(Tfin, ATornFileKeepsItsWholeBlocksAndWhatIsJoinedToIt) {
  const std::string whole = Encoded(7);
  const std::string next = Encoded(8);
  for (size_t size = 0; size < whole.size(); size += 7) {
    std::vector<Event> events = Decode(whole.substr(0, size) + next).events;
    ASSERT_GE(events.size(), 30) << size;
    std::vector<Event> expected = Expected({7, 8});
    expected.erase(expected.begin() + static_cast<int>(events.size()) - 30, expected.begin() + 30);
    ASSERT_EQ(events, expected) << size;
  }
}

TEST(Tfin, SealingCutsATornTailAndAddsTheIndex) {
  const std::string whole = Encoded(7);
  File file = FileWith(whole.substr(0, whole.size() - 5));
  EXPECT_FALSE(tfin::ReadTotals(file));
  EXPECT_EQ(tfin::Seal(file).totals.events(), 30);
  EXPECT_EQ(file.Read(0, file.Size()), whole);
  EXPECT_EQ(tfin::ReadTotals(file).value().range, (model::TimeRange{kStart, kStart + 29'010}));
}

TEST(Tfin, AWindowKeepsOnlyTheConstantsOfItsEvents) {
  StringOutput output;
  const auto writer = tfin::MakeWriter(output);
  model::FilterSink filter({.window = {kStart + 1010, kStart + 2000}}, *writer);
  Feed(filter, 7);
  const Recording recording = Decode(output.bytes);
  ASSERT_EQ(recording.events.size(), 2);
  EXPECT_THAT(recording.events[0].stack, ElementsAre("com.acme.Svc.m1", "com.acme.Svc.m0"));
  EXPECT_EQ(recording.chunks.at(0).constants.stacks.count(), 2);
  EXPECT_EQ(recording.chunks.at(0).constants.methods.count(), 3);
}

TEST(Tfin, ASymbolNamesFramesOfEarlierBlocks) {
  model::Constants c = {};
  c.types.Add({.name = "sample", .has_stack = true});
  const model::Id module = c.native_modules.Add({.path = "/lib/libx.so"});
  const model::Id known = c.frames.Add({.native_module = module, .address = 0x10});
  const model::Id unknown = c.frames.Add({.native_module = module, .address = 0x20});
  model::Batch batch;
  batch.tables.emplace_back(1, 0).AddRow({kStart, 0, 0, c.stacks.Add({{known, unknown}})});
  tfin::ChunkEncoder encoder({}, kStart);
  std::string bytes = encoder.Block(c, batch);
  c.symbols.Add({known,
                 {c.frames.Add({.method = c.methods.Add({.name = "inner"})}),
                  c.frames.Add({.method = c.methods.Add({.name = "outer"})})}});
  bytes += encoder.Block(c, {});
  EXPECT_THAT(Decode(bytes).events.at(0).stack, ElementsAre("inner", "outer", "libx.so+0x20"));
}

TEST(Tfin, RefusesACheckpointThatParsesIntoTooManyObjects) {
  std::string empty_types("\x12\0", 2);
  while (empty_types.size() < 16 << 20) empty_types += empty_types;
  std::string frame;
  tfin::Compress(empty_types, {}, frame);
  ASSERT_LT(frame.size(), 1 << 14);
  // A summary that holds only checkpoint_size.
  std::string payload("\3\0\0\0\x28", 5);
  payload += {static_cast<char>(frame.size() | 0x80), static_cast<char>(frame.size() >> 7)};
  const Recording recording = Decode(MakeRecord(tfin::RecordKind::kBlock, 1, payload + frame));
  EXPECT_THAT(recording.damage.at(1).reason, ::testing::HasSubstr("more memory than"));
}

TEST(Tfin, AnUndefinedIdIsDamage) {
  const model::Chunk chunk = MakeChunk(7);
  model::Batch batch = MakeBatch(0, 1);
  batch.tables[0].columns[model::kStack][0] = 31;
  const Recording recording = Decode(tfin::ChunkEncoder({}, kStart).Block(chunk.constants, batch));
  EXPECT_THAT(recording.events, IsEmpty());
  EXPECT_THAT(recording.damage.at(0).reason, ::testing::HasSubstr("does not define"));
}

}  // namespace
}  // namespace tailfin::testing
