// The samples of other recorders mean what their writers mean, in views, exports and rules.
#include <bit>
#include <boost/json/parse.hpp>
#include <map>

#include "format/jfr/writer.hpp"
#include "tests/scenario/formats/fixture.hpp"

namespace tailfin::testing {
namespace {

using model::FieldKind;
using model::kMillisecond;
using ::testing::ElementsAre;
using ::testing::Pair;

// Chunks with another recorder's types. Each event has a stack of one frame.
class ForeignFile {
 public:
  struct Value {
    std::string field;
    FieldKind kind;
    uint64_t cell;
  };

  Value Text(const char* field, std::string_view text) {
    return {field, FieldKind::kString, batch_.strings.Add(text)};
  }
  static Value Long(const char* field, uint64_t number) {
    return {field, FieldKind::kLong, number};
  }
  static Value Float(const char* field, double number) {
    return {field, FieldKind::kFloat, std::bit_cast<uint64_t>(number)};
  }
  Value Thread(const char* field, uint64_t id) {
    model::Id& thread = threads_[id];
    if (thread == model::kNone) thread = chunk_.constants.threads.Add({id, id, "t", id, "t"});
    return {field, FieldKind::kThread, thread};
  }

  // Each event comes a second after the one before.
  void Add(const std::string& name, const std::string& method, const std::vector<Value>& values,
           uint64_t thread = 1) {
    model::Constants& c = chunk_.constants;
    auto table = std::ranges::find_if(
        batch_.tables, [&](auto& other) { return c.types[other.type].name == name; });
    if (table == batch_.tables.end()) {
      model::EventType type{
          .name = name,
          .has_stack = true,
          .thread_field = name == "jdk.ExecutionSample" ? "sampledThread" : "eventThread",
          .trace_id = IdOf(name),
          .annotations = {{"jdk.jfr.Label", {{"value", name}}}}};
      for (const Value& value : values) type.fields.push_back({value.field, value.kind});
      table = batch_.tables.emplace(table, c.types.Add(type), values.size());
    }
    const model::Id stack = c.stacks.Add({{c.frames.Add({c.methods.Add({.name = method})})}});
    table->AddRow({time_ += model::kSecond, 0, Thread("", thread).cell, stack});
    for (size_t index = 0; index < values.size(); ++index)
      table->columns[model::kFirstField + index].push_back(values[index].cell);
  }

  void Set(const std::string& type, const char* name, const char* value) {
    Add("jdk.ActiveSetting", "set",
        {Long("id", IdOf(type)), Text("name", name), Text("value", value)});
  }

  void EndChunk() {
    chunk_.range = batch_.Range();
    writer_->BeginChunk(chunk_);
    writer_->Write(chunk_, batch_);
    writer_->EndChunk(chunk_);
    chunk_ = {};
    batch_ = {};
    threads_.clear();
  }

  std::string Finish() {
    EndChunk();
    writer_->Finish();
    return output_.bytes;
  }

 private:
  uint64_t IdOf(const std::string& type) {
    return ids_.emplace(type, 100 + ids_.size()).first->second;
  }

  StringOutput output_;
  std::unique_ptr<model::Sink> writer_ = jfr::MakeWriter(output_);
  model::Chunk chunk_;
  model::Batch batch_;
  std::map<uint64_t, model::Id> threads_;
  std::map<std::string, uint64_t> ids_;
  uint64_t time_ = kSampleStart;
};

class Foreign : public FormatsTest {
 protected:
  void Save() { path_ = Put("foreign.jfr", file_.Finish()); }

  std::map<std::string, int64_t> Weights(const std::string& measure, const Words& filters = {}) {
    std::map<std::string, int64_t> weights;
    const boost::json::value rows = boost::json::parse(
        box_.MustRun(Words{"view", "hot-methods", path_, "--json", "--by", measure} + filters));
    for (const boost::json::value& row : rows.as_array())
      weights[std::string(row.at("method").as_string())] = row.at("self").to_number<int64_t>();
    return weights;
  }

  Words Folded(const Words& filters = {}) {
    return Lines(Content(Convert(path_, "x.folded", filters)));
  }

  void Sample(const char* method, const char* state) {
    file_.Add("jdk.ExecutionSample", method, {file_.Text("state", state)});
  }
  void Batch(const char* method, const char* state, uint64_t samples) {
    file_.Add("profiler.WallClockSample", method,
              {file_.Text("state", state), ForeignFile::Long("samples", samples)});
  }

  ForeignFile file_;
  std::string path_;
};

TEST_F(Foreign, DatadogsSamplesWeighTheirIntervalOrSizeTimesTheirWeight) {
  file_.Add("datadog.ExecutionSample", "compute", {ForeignFile::Long("weight", 3)});
  file_.Add("datadog.ExecutionSample", "parse", {ForeignFile::Long("weight", 1)});
  file_.Add("datadog.MethodSample", "nap", {ForeignFile::Long("weight", 4)});
  file_.Add("datadog.ObjectSample", "make",
            {ForeignFile::Long("size", 100), ForeignFile::Float("weight", 2.5)});
  file_.Set("datadog.ExecutionSample", "interval", "10000000");
  file_.Set("datadog.MethodSample", "interval", "50000000");
  Save();
  EXPECT_THAT(Weights("cpu"),
              ElementsAre(Pair("compute", 30 * kMillisecond), Pair("parse", 10 * kMillisecond)));
  EXPECT_THAT(Weights("wall"), ElementsAre(Pair("nap", 200 * kMillisecond)));
  EXPECT_THAT(Weights("alloc"), ElementsAre(Pair("make", 250)));
  EXPECT_THAT(Folded(), ElementsAre("compute 3", "parse 1"));
  EXPECT_EQ(box_.Tailfin({"check", path_, "--fail-if", "cpu > 39ms"}).status, 1);
  EXPECT_EQ(box_.Tailfin({"check", path_, "--fail-if", "cpu > 41ms"}).status, 0);
  Convert(path_, "x.pb.gz");
  EXPECT_THAT(Tool({BuildPath("tests/pprof"), "-top", "-sample_index=wall", box_.Path("x.pb.gz")}),
              ::testing::ContainsRegex("200ms.* nap"));

  // The interval outlasts the events that state it.
  for (const char* name : {"cut.tfin", "cut.jfr"}) {
    path_ = Convert(path_, name, {"--events", "MethodSample"});
    EXPECT_THAT(Weights("wall"), ElementsAre(Pair("nap", 200 * kMillisecond))) << name;
  }
}

TEST_F(Foreign, OnlyTheLastListOfLiveObjectsCounts) {
  for (const auto& [type, size] : {std::pair("datadog.HeapLiveObject", "size"),
                                   std::pair("profiler.LiveObject", "allocationSize")}) {
    ForeignFile file;
    for (const int objects : {2, 3}) {
      file.EndChunk();
      for (int object = 0; object < objects; ++object)
        file.Add(type, "keep", {ForeignFile::Long(size, 100), ForeignFile::Float("weight", 1)});
    }
    path_ = Put("live.jfr", file.Finish());
    EXPECT_THAT(Weights("live"), ElementsAre(Pair("keep", 300))) << type;
    EXPECT_THAT(Folded(), ElementsAre("keep 300")) << type;
    EXPECT_EQ(boost::json::parse(box_.MustRun({"view", "leaks", path_, "--json"})).at(0).at("live"),
              300);
    EXPECT_THAT(Tool({BuildPath("tests/pprof"), "-top", Convert(path_, "x.pb.gz")}),
                ::testing::ContainsRegex("300B.* keep"));
  }
}

TEST_F(Foreign, SamplesWithoutAnIntervalAreCounted) {
  Batch("nap", "STATE_SLEEPING", 300);
  for (int round = 0; round < 100; ++round) {
    file_.Add("datadog.ExecutionSample", "compute", {ForeignFile::Long("weight", 1)});
    Batch("work", "STATE_RUNNABLE", 1);
  }
  Save();
  EXPECT_THAT(Weights("cpu"), ElementsAre(Pair("compute", 100)));
  EXPECT_THAT(Folded(), ElementsAre("compute 100", "nap 300", "work 100"));
  EXPECT_THAT(Folded({"--events", "WallClockSample"}), ElementsAre("nap 300", "work 100"));
}

TEST_F(Foreign, AsyncProfilersSleepingThreadsUseNoCpuTime) {
  file_.Set("jdk.ActiveRecording", "event", "wall");
  file_.Set("jdk.ExecutionSample", "interval", "0");
  Sample("nap", "STATE_SLEEPING");
  Sample("nap", "STATE_SLEEPING");
  Sample("work", "STATE_RUNNABLE");
  Save();
  EXPECT_THAT(Weights("wall"),
              ElementsAre(Pair("nap", 100 * kMillisecond), Pair("work", 50 * kMillisecond)));
  EXPECT_THAT(Weights("cpu"), ElementsAre(Pair("work", 50 * kMillisecond)));
  EXPECT_THAT(Folded(), ElementsAre("nap 2", "work 1"));
}

TEST_F(Foreign, AsyncProfilersTwoEnginesHaveAnIntervalEach) {
  file_.Set("jdk.ActiveRecording", "event", "cpu");
  file_.Set("jdk.ExecutionSample", "interval", "2000000");
  file_.Set("jdk.ExecutionSample", "wall", "100000000");
  Sample("compute", "STATE_DEFAULT");
  Sample("work", "STATE_RUNNABLE");
  Batch("nap", "STATE_SLEEPING", 7);
  Save();
  EXPECT_THAT(Weights("cpu"), ElementsAre(Pair("compute", 2 * kMillisecond)));
  EXPECT_THAT(Weights("wall"),
              ElementsAre(Pair("nap", 700 * kMillisecond), Pair("work", 100 * kMillisecond)));
}

TEST_F(Foreign, AsyncProfilersCounterIsNoCpuTime) {
  file_.Set("jdk.ActiveRecording", "event", "cache-misses");
  file_.Set("jdk.ExecutionSample", "interval", "1000");
  Sample("chase", "STATE_DEFAULT");
  Save();
  EXPECT_THAT(Weights("cache-misses"), ElementsAre(Pair("chase", 1000)));
  EXPECT_THAT(box_.Tailfin({"view", "hot-methods", path_, "--by", "cpu"}).out,
              ::testing::Not(::testing::HasSubstr("chase")));
}

TEST_F(Foreign, TheJdksPeriodMayChangeAndOutlastsFilters) {
  file_.Set("jdk.ExecutionSample", "period", "20 ms");
  Sample("early", "STATE_RUNNABLE");
  file_.Set("jdk.ExecutionSample", "period", "10 ms");
  Sample("late", "STATE_RUNNABLE");
  Save();
  EXPECT_THAT(Weights("cpu"),
              ElementsAre(Pair("early", 20 * kMillisecond), Pair("late", 10 * kMillisecond)));
  EXPECT_THAT(Weights("cpu", {"--from", std::to_string(kSampleStart + 4 * model::kSecond)}),
              ElementsAre(Pair("late", 10 * kMillisecond)));
}

TEST_F(Foreign, JfrsFirstAllocationSampleDoesNotCarryThePast) {
  const auto allocate = [&](const char* method, uint64_t weight, uint64_t thread) {
    file_.Add("jdk.ObjectAllocationSample", method, {ForeignFile::Long("weight", weight)}, thread);
  };
  allocate("old", 2'000'000'000, 1);
  allocate("old", 100, 1);
  allocate("old", 100, 1);
  file_.Add("jdk.ThreadStart", "start", {file_.Thread("thread", 2)});
  allocate("young", 5000, 2);
  file_.EndChunk();
  allocate("later", 7000, 1);
  Save();
  EXPECT_THAT(Folded(), ElementsAre("later 7000", "old 300", "young 5000"));
  EXPECT_THAT(Weights("alloc", {"--from", std::to_string(kSampleStart + 5 * model::kSecond)}),
              ElementsAre(Pair("later", 7000), Pair("young", 5000)));
}

}  // namespace
}  // namespace tailfin::testing
