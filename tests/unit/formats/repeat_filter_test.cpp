#include "format/input/repeat_filter.hpp"

#include <gmock/gmock.h>

#include <random>

#include "format/jfr/reader.hpp"
#include "format/jfr/writer.hpp"
#include "format/model/filter.hpp"
#include "format/tfin/reader.hpp"
#include "format/tfin/writer.hpp"
#include "tests/unit/formats/samples.hpp"

namespace tailfin::testing {
namespace {

using model::kMillisecond;

// Counts the events by their start and their first field.
class Counter final : public model::Sink {
 public:
  void Write(const model::Chunk& /*chunk*/, const model::Batch& batch) override {
    for (const model::EventTable& table : batch.tables) {
      for (size_t row = 0; row < table.rows(); ++row)
        ++counts[{table.start(row), table.field(0, row)}];
    }
  }
  std::map<std::pair<model::Nanos, uint64_t>, int> counts;
};

// On so coarse a clock many events are equal, and they all count.
void FeedTicks(uint32_t seed, model::Sink& sink) {
  std::mt19937 random(seed);
  for (int64_t second = 0; second < 8; ++second) {
    model::Chunk chunk{{41, "app", "box", 7}, model::TimeRange::Empty(), {}};
    model::Batch batch;
    model::EventTable& table = batch.tables.emplace_back(
        chunk.constants.types.Add(
            {.name = "app.Tick", .thread_field = "eventThread", .fields = {{"number"}}}),
        1);
    for (uint64_t thread = 1; thread <= 2; ++thread)
      chunk.constants.threads.Add({0, thread, "worker"});
    for (int row = 0; row < 200; ++row) {
      const uint64_t thread = 1 + random() % 2;
      table.AddRow({kSampleStart + (10 * second + random() % 10) * 100 * kMillisecond, 0, thread, 0,
                    10 * thread + random() % 3});
    }
    chunk.range = batch.Range();
    sink.BeginChunk(chunk);
    sink.Write(chunk, batch);
    sink.EndChunk(chunk);
  }
}

TEST(RepeatFilter, RandomCutsGiveTheirUnion) {
  for (uint32_t seed = 1; seed <= 50; ++seed) {
    std::mt19937 random(seed);
    Counter joined;
    Counter expected;
    RepeatFilter once(joined);
    for (int cut = 0; cut < 4; ++cut) {
      const auto from = static_cast<model::Nanos>(kSampleStart + random() % 6000 * kMillisecond);
      model::Filter filter{
          .window = {from, from + static_cast<model::Nanos>(random() % 5000) * kMillisecond}};
      if (const uint64_t only = random() % 4; only == 1 || only == 2) {
        filter.thread = [only](const model::Thread& thread) { return thread.os_id == only; };
      }
      once.BeginPart();
      model::FilterSink to_join(filter, once);
      FeedTicks(seed, to_join);
      Counter alone;
      model::FilterSink to_count(filter, alone);
      FeedTicks(seed, to_count);
      expected.counts.merge(alone.counts);
    }
    once.Finish();
    ASSERT_EQ(joined.counts, expected.counts) << "seed " << seed;
  }
}

TEST(TimeBuckets, GiveBackWhatHasGoneToTheFile) {
  constexpr uint64_t kEntries = 300'000;
  TimeBuckets<uint64_t> buckets;
  for (uint32_t part = 1; part <= 10; ++part) {
    buckets.Add({0, part % 2}, part, std::vector<uint64_t>(kEntries, part));
  }
  std::map<uint64_t, uint64_t> counts;
  for (const uint64_t part : buckets.OfOtherParts({0, 1}, 5)) ++counts[part];
  EXPECT_EQ(counts, (std::map<uint64_t, uint64_t>{
                        {1, kEntries}, {3, kEntries}, {7, kEntries}, {9, kEntries}}));
}

TEST(Seams, LieBetweenJoinedFilesAndNowhereElse) {
  for (const auto& [make, find] : {std::pair(&tfin::MakeWriter, &tfin::FindSeams),
                                   std::pair(&jfr::MakeWriter, &jfr::FindSeams)}) {
    const std::string two_chunks = Encode(make, FeedProfile);
    const std::string one_chunk = Encode(make, FeedDeepStacks);
    EXPECT_THAT(find(FileWith(two_chunks), two_chunks.size()), ::testing::IsEmpty());
    const std::string all = std::string(one_chunk).append(two_chunks).append(two_chunks);
    EXPECT_THAT(find(FileWith(all), all.size()),
                ::testing::ElementsAre(one_chunk.size(), one_chunk.size() + two_chunks.size()));
  }
}

}  // namespace
}  // namespace tailfin::testing
