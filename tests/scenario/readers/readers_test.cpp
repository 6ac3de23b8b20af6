// The .jfr file of a real JVM has what the JDK's tools, Mission Control, async-profiler's converter
// and Pyroscope's parser each need.
#include <boost/json/parse.hpp>
#include <sstream>

#include "common/base/file.hpp"
#include "tests/scenario/jvm/jvm_fixture.hpp"
#include "tests/scenario/readers/raw_chunks.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;
using Totals = std::map<std::string, int64_t>;

constexpr const char* kSample = "jdk.ExecutionSample";
constexpr const char* kThrow = "jdk.JavaExceptionThrow";
constexpr const char* kSetting = "jdk.ActiveSetting";

// From lines that end in a space and a word.
std::multimap<std::string, std::string> LastWordsOf(const std::string& text) {
  std::multimap<std::string, std::string> words;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    words.emplace(line.substr(0, line.rfind(' ')), line.substr(line.rfind(' ') + 1));
  }
  return words;
}

struct Way {
  std::string name;
  Words settings;
};

void PrintTo(const Way& way, std::ostream* out) { *out << way.name; }

class JfrReaders : public JvmTest, public WithParamInterface<Way> {
 protected:
  // The file has several chunks, and types that only a later one uses.
  void SetUp() override {
    if (JdkVersion() < 17) GTEST_SKIP() << "the JVM is too old";
    if (const char* const variable = VariableOfPeer(); variable != nullptr) {
      if (getenv(variable) == nullptr) GTEST_SKIP() << variable << " is not set";
      peer_ = getenv(variable);
    }
    sandbox_.MustRun({"daemon", "start", "--rotate", "1s"});
    jvm_ = std::make_unique<Child>(Java({"-Djava.io.tmpdir=" + sandbox_.Path("")}, "Named"),
                                   sandbox_.Environment());
    ASSERT_EQ(jvm_->ReadLine(), "ready");
    sandbox_.MustRun(Words{"attach", jvm_->pid_text()} + GetParam().settings);
    WaitUntil("a second chunk has begun", [&] {
      jvm_->Ask("rename");
      return Dump().chunks.size() > 1;
    });
    for (const char* command : {"early", "later", "owners", "parks", "rename"}) jvm_->Ask(command);
    ExpectQuietEnd();
    recording_ = Dump();
    file_ = Convert(".jfr");
    chunks_ = ReadRawChunks(file_);
    for (const RawChunk& chunk : chunks_) {
      for (const RawEvent& event : chunk.events) ++written_[event.type];
    }
  }

  virtual const char* VariableOfPeer() const { return nullptr; }

  Totals Summary() const {
    const auto summary = boost::json::parse(sandbox_.MustRun({"summary", "--json", file_}));
    Totals counts;
    for (const auto& [type, count] : summary.at("events").as_object())
      counts[type] = count.as_int64();
    return counts;
  }

  // The writer adds settings, and gives a sample one copy for each period that it weighs.
  void ExpectTheCountsOfSummary(const Totals& counts) const {
    for (const auto& [type, count] : Summary()) {
      const bool is_as_recorded = type != kSample && type != kSetting;
      EXPECT_THAT(counts, Contains(Pair(type, is_as_recorded ? count : written_.at(type))))
          << "it counts " << (counts.contains(type) ? counts.at(type) : 0) << " of "
          << written_.at(type);
    }
  }

  int64_t Sum(const std::string& type, const std::string& field) const {
    int64_t sum = 0;
    for (const Event& event : recording_.OfType(type)) sum += event.Number(field);
    return sum;
  }

  void ExpectWhatMissionControlNeeds() const {
    std::map<std::string, Words> layouts;
    for (const RawChunk& chunk : chunks_) {
      std::set<std::string> names;
      for (const auto& [id, type] : chunk.types) {
        EXPECT_TRUE(names.insert(type.name).second) << type.name << " is declared twice";
        if (!type.is_event) continue;
        const Words layout = chunk.LayoutOf(type.name);
        EXPECT_EQ(layouts.try_emplace(type.name, layout).first->second, layout) << type.name;
      }
      for (const RawEvent& event : chunk.events) {
        if (event.type != kSetting) continue;
        EXPECT_TRUE(chunk.types.contains(std::stoull(event.fields.at("id"))));
      }
    }
  }

  // The converter reads these types by the places of their fields, up to the end of the event.
  void ExpectTheLayoutsOfTheJdk() {
    const std::string own = sandbox_.Path("own.jfr");
    const Outcome outcome = RunCommand({JdkTool("java"), "-XX:TieredStopAtLevel=1",
                                        "-Djava.io.tmpdir=" + sandbox_.Path(""),
                                        "-XX:StartFlightRecording=filename=" + own, "-version"});
    ASSERT_EQ(outcome.status, 0) << outcome;
    const RawChunk jdk = ReadRawChunks(own).at(0);
    const std::set<std::string> by_place{kSample, "jdk.ObjectAllocationSample", "jdk.MethodTrace",
                                         "jdk.JavaMonitorEnter", "jdk.ThreadPark"};
    for (const auto& [type, count] : written_) {
      const Words theirs = jdk.LayoutOf(type), ours = chunks_[0].LayoutOf(type);
      if (by_place.contains(type) && !theirs.empty()) {
        EXPECT_EQ(ours, theirs) << type;
      } else if (type != kSetting) {  // Before JDK 21 it has a duration and a thread too.
        EXPECT_THAT(ours, IsSupersetOf(theirs)) << type;
      }
    }
  }

  void ExpectWhatTheConvertersNeed() const {
    const Words kinds{"Interpreted", "JIT compiled", "Inlined", "Native", "C++", "Kernel"};
    for (const RawChunk& chunk : chunks_) {
      EXPECT_THAT(chunk.symbol_encodings, Each(jfr::StringTag::kUtf8));
      for (const auto& [key, kind] : chunk.frame_types) {
        EXPECT_LT(key, 128);
        EXPECT_EQ(kind, kinds.at(key % 16));
      }
      Words names;
      for (const auto& [id, type] : chunk.types) names.push_back(type.name);
      EXPECT_THAT(names,
                  IsSupersetOf({"int", "long", "short", "float", "boolean", "java.lang.String",
                                "java.lang.Thread", "java.lang.Class", "jdk.types.ClassLoader",
                                "jdk.types.FrameType", "jdk.types.Method", "jdk.types.Package",
                                "jdk.types.StackFrame", "jdk.types.StackTrace", "jdk.types.Symbol",
                                "jdk.types.ThreadState"}));
    }
  }

  void ExpectEachSampleToBeOnePeriod() const {
    std::set<std::string> periods;
    for (const RawChunk& chunk : chunks_) {
      for (const RawEvent& event : chunk.events) {
        if (event.type != kSetting || event.fields.at("name") != "period" ||
            chunk.types.at(std::stoull(event.fields.at("id"))).name != kSample) {
          continue;
        }
        periods.insert(event.fields.at("value"));
      }
    }
    ASSERT_THAT(periods, SizeIs(1));
    const std::string& text = *periods.begin();
    const double period = std::stod(text) * (text.ends_with(" ms") ? 1e6 : 1);
    EXPECT_NEAR(static_cast<double>(written_.at(kSample)) * period,
                static_cast<double>(Sum(kSample, "cpuTime")), period);
  }

  // A view that fails does not stop the others, and leaves the status at 0.
  void ExpectEveryViewWithEventsToWork() const {
    const std::string output = Jfr({"view", "--width", "200", "all-views", file_});
    EXPECT_THAT(output, AllOf(HasSubstr("programs.Named.compute"), Not(HasSubstr("Exception:"))));
    const std::string definitions =
        RunCommand({JdkTool("java"), SourcePath("tests/scenario/readers/Views.java")}).out;
    size_t views_with_events = 0;
    for (size_t at = definitions.find("\n["); at != std::string::npos;) {
      const size_t next = definitions.find("\n[", at + 1);
      const std::string view = definitions.substr(at, next - at);
      at = next;
      const size_t dot = view.find('.'), from = view.find("FROM");
      const std::string name = view.substr(dot + 1, view.find(']') - dot - 1);
      std::string sources = view.substr(from);
      std::ranges::replace_if(
          sources, [](char c) { return std::isalnum(c) == 0 && c != '*'; }, ' ');
      const auto is_source = [&](const auto& entry) {
        return entry.first.starts_with("jdk.") &&
               sources.find(' ' + entry.first.substr(4) + ' ') != std::string::npos;
      };
      if (!sources.starts_with("FROM *") && std::ranges::none_of(written_, is_source)) continue;
      ++views_with_events;
      EXPECT_EQ(output.find("Missing event found for " + name + '\n'), std::string::npos) << name;
    }
    EXPECT_GE(views_with_events, 10);
  }

  std::string peer_;
  Recording recording_;
  std::string file_;
  std::vector<RawChunk> chunks_;
  Totals written_;
};

TEST_P(JfrReaders, FindWhatTheyNeed) {
  ASSERT_GT(chunks_.size(), 1);
  ExpectWhatMissionControlNeeds();
  ExpectTheLayoutsOfTheJdk();
  ExpectWhatTheConvertersNeed();
  ExpectEachSampleToBeOnePeriod();
  ExpectTheCountsOfSummary(written_);
  const auto events_in = [&](const std::string& file) {
    std::istringstream text(sandbox_.MustRun({"print", "--json", file}));
    std::multiset<std::string> lines;
    for (std::string line; std::getline(text, line);) {
      // A .jfr file has a dot before the address in the name of a hidden class.
      for (size_t at = 0; (at = line.find("/0x", at)) != std::string::npos;) line[at] = '.';
      lines.insert(line);
    }
    return lines;
  };
  Words differences;
  std::ranges::set_symmetric_difference(events_in(DumpPath()), events_in(file_),
                                        std::back_inserter(differences));
  EXPECT_THAT(differences, IsEmpty());

  if (JdkVersion() >= 21) ExpectEveryViewWithEventsToWork();
}

class MissionControl : public JfrReaders {
  const char* VariableOfPeer() const override { return "TAILFIN_TEST_JMC"; }
};

TEST_P(MissionControl, CountsEveryEventAndRunsEveryRule) {
  const Outcome outcome =
      RunCommand({JdkTool("java"), "-cp", peer_,
                  SourcePath("tests/scenario/readers/MissionControl.java"), file_});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, Not(HasSubstr("Exception")));
  Totals counts;
  size_t rules = 0;
  for (const auto& [name, word] : LastWordsOf(outcome.out)) {
    name.starts_with("rule:") ? void(++rules) : void(counts[name] = std::stoll(word));
  }
  // It leaves out those that the constructor of an Error has caused.
  EXPECT_LE(counts[kThrow], written_[kThrow]);
  counts[kThrow] = written_[kThrow];
  ExpectTheCountsOfSummary(counts);
  EXPECT_GT(rules, 60);
  EXPECT_THAT(outcome.out, ContainsRegex("rule:MethodProfiling (OK|INFO|WARNING)"));
}

class AsyncProfilersConverter : public JfrReaders {
 protected:
  const char* VariableOfPeer() const override { return "TAILFIN_TEST_JFR_CONVERTER"; }

  // By the frames of the test's own program, which the two tools spell alike.
  static Totals ByOwnFrames(const std::string& folded) {
    Totals totals;
    for (const auto& [stack, number] : LastWordsOf(ReadWholeFile(folded).value())) {
      std::istringstream frames(stack);
      std::string own;
      for (std::string frame; std::getline(frames, frame, ';');) {
        if (!frame.starts_with("programs.Named.")) continue;
        own += frame.substr(0, frame.find("_[")) + ';';
      }
      totals[own] += std::stoll(number);
    }
    return totals;
  }

  void ExpectOurStacks(const Words& options, const std::string& type) {
    const std::string ours = sandbox_.Path("ours.folded"), theirs = sandbox_.Path("theirs.txt");
    sandbox_.MustRun({"convert", DumpPath(), "--events", type, "-o", ours});
    const Outcome outcome = RunCommand(
        Words{JdkTool("java"), "-cp", peer_, "one.convert.Main", "--dot", "-o", "collapsed"} +
        options + Words{file_, theirs});
    ASSERT_EQ(outcome.status, 0) << outcome;
    Totals differences = ByOwnFrames(ours);
    ASSERT_GT(differences.size(), 1);
    for (const auto& [stack, number] : ByOwnFrames(theirs)) differences[stack] -= number;
    // Each of the two exports rounds a stack's time to whole periods, once in each chunk.
    const auto most = static_cast<int64_t>(type == kSample ? 2 * chunks_.size() : 0);
    int64_t total = 0;
    for (const auto& [stack, difference] : differences) {
      EXPECT_LE(std::abs(difference), most) << stack;
      total += difference;
    }
    EXPECT_EQ(total, 0);
  }
};

TEST_P(AsyncProfilersConverter, GivesOurStacksAndTotals) {
  ExpectOurStacks({}, kSample);
  if (GetParam().name == "Defaults") return;
  ExpectOurStacks({"--alloc", "--total"}, "jdk.ObjectAllocationSample");
}

const auto kWays = Values(
    Way{"Defaults", {}},
    Way{"Everything",
        {"--cpu", "1ms", "--wall", "50ms", "--alloc", "512k", "--leaks", "--lock", "10ms",
         "--trace", "programs.Named.rest", "--profile", "programs.Named.owners", "--events", "*"}},
    Way{"JdkEvents", {"--jdk-events"}});
const auto kNameOfWay = [](const TestParamInfo<Way>& info) { return info.param.name; };
INSTANTIATE_TEST_SUITE_P(, JfrReaders, kWays, kNameOfWay);
INSTANTIATE_TEST_SUITE_P(, MissionControl, kWays, kNameOfWay);
INSTANTIATE_TEST_SUITE_P(, AsyncProfilersConverter, kWays, kNameOfWay);

}  // namespace
}  // namespace tailfin::testing
