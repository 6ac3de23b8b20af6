#include "daemon/ingest/stream_recorder.hpp"
#include "tests/unit/ingest/producer.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;
using daemon::Phase;

class Scripted final : public daemon::Contributor {
 public:
  void Contribute(daemon::ChunkSeries& series, Phase phase) override { script(series, phase); }
  bool IsBusy() const override { return is_busy; }

  std::function<void(daemon::ChunkSeries&, Phase)> script = [](daemon::ChunkSeries&, Phase) {};
  std::atomic<bool> is_busy = false;
};

class RecorderTest : public Test {
 protected:
  RecorderTest() { repository_.AddStream({{7, "app", "host", 7}, "boot"}); }

  void Start(const daemon::Contributors& contributors) {
    const daemon::StoredStream stream = repository_.Find(7).value();
    recorder_.emplace(threads_, repository_, stream, true, producer_.memory);
    recorder_->Start(stream, contributors);
  }
  std::future<daemon::Flushed> Flush() {
    const auto result = std::make_shared<std::promise<daemon::Flushed>>();
    std::future<daemon::Flushed> future = result->get_future();
    recorder_->Flush({[result](const daemon::Flushed& flushed) { result->set_value(flushed); }});
    return future;
  }
  Recording Stored() {
    const daemon::StoredStream stream = repository_.FindToRead(7).value();
    std::string bytes;
    for (const auto& [start, chunk] : stream.chunks) {
      bytes += File::Open(stream.ChunkPath(start)).Read(0, chunk.size);
    }
    return ReadChunks(bytes);
  }

  const Sandbox sandbox_;
  Producer producer_;
  daemon::Repository repository_{sandbox_.Path("repository"), {.min_free = 0}, true};
  daemon::IngestThreads threads_;
  const std::shared_ptr<Scripted> feature_ = std::make_shared<Scripted>();
  std::optional<daemon::StreamRecorder> recorder_;
};

TEST_F(RecorderTest, AFeaturesExceptionIsAGapWithItsCauseAndNotAFullDisk) {
  feature_->script = [](daemon::ChunkSeries& series, Phase /*phase*/) {
    daemon::OpenChunk& chunk = series.chunk();
    chunk.Table(chunk.AddType({.name = "app.Torn"})).columns[0].push_back(model::Now());
    throw std::out_of_range("on purpose");
  };
  const auto later = std::make_shared<Scripted>();
  later->script = [](daemon::ChunkSeries& series, Phase phase) {
    if (phase == Phase::kFlush) series.chunk().AddNotice("later");
  };
  Start({feature_, later});
  producer_.Publish(Producer::Definitions());
  for (int count = 0; count < 12; ++count) {
    producer_.Publish(producer_.Ticks(1));
    EXPECT_EQ(Flush().get().problem, "");
  }
  const Recording recording = Stored();
  EXPECT_THAT(recording.damage, IsEmpty());
  EXPECT_EQ(TickNumbers(recording), FirstNumbers(12));
  EXPECT_THAT(recording.OfType("app.Torn"), IsEmpty());
  EXPECT_THAT(recording.OfType("tailfin.Notice"),
              AllOf(SizeIs(12), Each(Field(&Event::fields, Contains(Pair("message", "later"))))));
  const std::vector<Event> gaps = recording.OfType("jdk.DataLoss");
  ASSERT_THAT(gaps, SizeIs(10));
  EXPECT_EQ(gaps.front().fields.at("cause"), "a feature of the daemon failed: on purpose");
  EXPECT_EQ(gaps.back().fields.at("cause"),
            "a feature of the daemon has been turned off: on purpose");
}

TEST_F(RecorderTest, AFlushWaitsForABusyFeatureWhileDrainingGoesOn) {
  feature_->is_busy = true;
  Start({feature_});
  std::future<daemon::Flushed> flushed = Flush();
  producer_.Publish(Producer::Definitions());
  for (int count = 0; count < 40; ++count) {
    const std::string records = producer_.Ticks(1);
    WaitUntil("the pool has room", [&] { return producer_.Publish(records); });
  }
  EXPECT_EQ(flushed.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  feature_->is_busy = false;
  EXPECT_TRUE(flushed.get().stream);
  Flush().get();
  EXPECT_EQ(TickNumbers(Stored()), FirstNumbers(40));
}

TEST_F(RecorderTest, RingingForNothingDoesNotHurryAPassThatWaits) {
  std::atomic<int> looks = 0;
  feature_->script = [&](daemon::ChunkSeries& /*series*/, Phase /*phase*/) { ++looks; };
  feature_->is_busy = true;
  Start({feature_});
  const model::Nanos began = wire::SteadyNow();
  std::future<daemon::Flushed> flushed = Flush();
  while (looks < 70) producer_.layout().AddToDoorbell(producer_.layout().doorbell_level() / 64);
  // The pauses between that many looks add up to more, however fast the machine is.
  EXPECT_GT(wire::SteadyNow() - began, 200 * model::kMillisecond);
  feature_->is_busy = false;
  flushed.get();
  recorder_.reset();
}

TEST_F(RecorderTest, TheLastPassStoresEverythingAndLaterFlushesAreAnswered) {
  Start({});
  producer_.OpenBlock(0, Producer::Definitions() + producer_.Ticks(3));
  std::promise<void> ended;
  std::future<void> has_ended = ended.get_future();
  recorder_->End(model::Now(), Phase::kEnd, [&] { ended.set_value(); });
  has_ended.get();
  EXPECT_FALSE(Flush().get().stream);
  recorder_.reset();
  EXPECT_NE(repository_.Find(7)->ended, 0);
  EXPECT_EQ(TickNumbers(Stored()), FirstNumbers(3));
}

}  // namespace
}  // namespace tailfin::testing
