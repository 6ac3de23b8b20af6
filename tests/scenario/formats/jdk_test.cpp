// Our .jfr reader and writer against the JDK's.
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <filesystem>
#include <map>

#include "common/base/text.hpp"
#include "tests/scenario/formats/fixture.hpp"

namespace tailfin::testing {
namespace {

namespace json = boost::json;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

Words Java(const Words& arguments) {
  return Words{JdkTool("java"), "-XX:TieredStopAtLevel=1", "-cp",
               BuildPath("tests/jfr-programs.jar")} +
         arguments;
}

bool IsTime(const json::value& value) {
  return value.is_string() && value.as_string().size() == 30 && value.as_string().ends_with('Z') &&
         value.as_string()[10] == 'T';
}

int64_t NanosOf(const json::value& time) {
  tm calendar{};
  const char* const fraction = strptime(time.as_string().c_str(), "%Y-%m-%dT%H:%M:%S.", &calendar);
  return timegm(&calendar) * model::kSecond + std::stoll(fraction);
}

// The JDK keeps the clock of a file's first chunk, and we take each chunk's own. The two drift.
constexpr int64_t kClockDrift = 5 * model::kMillisecond;

bool Agree(const json::value& ours, const json::value& theirs, std::string_view key = "") {
  if (ours.is_object() && theirs.is_object()) {
    const json::object& other = theirs.as_object();
    return ours.as_object().size() == other.size() &&
           std::all_of(ours.as_object().begin(), ours.as_object().end(), [&](const auto& member) {
             return other.contains(member.key()) &&
                    Agree(member.value(), other.at(member.key()), member.key());
           });
  }
  if (IsTime(ours) && IsTime(theirs))
    return std::abs(NanosOf(ours) - NanosOf(theirs)) <= kClockDrift;
  if (!ours.is_number() || !theirs.is_number()) return ours == theirs;
  const double difference = std::abs(ours.to_number<double>() - theirs.to_number<double>());
  // The JDK rounds an event's start and end, and we round its start and duration.
  if (key == "duration") return difference <= 1;
  if (!ours.is_double() && !theirs.is_double()) return ours == theirs;
  return difference <= 1e-7 * std::abs(ours.to_number<double>());
}

// A wait that spans two chunks may have its constants in the first only. We find them there, and
// some versions of the JDK do not.
bool AgreeOnEvent(json::value ours, const json::value& theirs) {
  const json::value* const duration = theirs.as_object().if_contains("duration");
  if (duration != nullptr && *duration != 0 && theirs.at("stack") == json::array()) {
    ours.at("stack") = json::array();
    ours.as_object().erase("truncated");
  }
  return Agree(ours, theirs);
}

using EventsByType = std::map<std::string, std::vector<json::value>>;

EventsByType Parse(const std::string& lines) {
  EventsByType events;
  json::parse_options options;
  options.max_depth = 1000;
  for (const std::string& line : Lines(lines)) {
    json::value event = json::parse(line, {}, options);
    event.as_object().erase("pid");
    event.as_object().erase("host");
    events[std::string(event.at("type").as_string())].push_back(std::move(event));
  }
  for (auto& [type, list] : events) {
    const auto time = [](const json::value& event) {
      const json::value* const found = event.as_object().if_contains("time");
      return found != nullptr ? std::string_view(found->as_string()) : "";
    };
    std::stable_sort(list.begin(), list.end(), [&](auto& a, auto& b) { return time(a) < time(b); });
  }
  return events;
}

// Events that start together may come in any order.
void ExpectSameEvents(const std::string& our_lines, const std::string& their_lines) {
  const EventsByType ours = Parse(our_lines);
  EventsByType theirs = Parse(their_lines);
  ASSERT_FALSE(theirs.empty());
  EXPECT_EQ(ours.size(), theirs.size());
  for (const auto& [type, events] : ours) {
    std::vector<json::value>& others = theirs[type];
    EXPECT_EQ(events.size(), others.size()) << type;
    for (size_t index = 0; index < std::min(events.size(), others.size()); ++index) {
      const auto first = others.begin() + static_cast<ptrdiff_t>(index);
      const auto match = std::find_if(
          first, others.end(), [&](auto& other) { return AgreeOnEvent(events[index], other); });
      if (match == others.end()) {
        ADD_FAILURE() << "ours:   " << json::serialize(events[index]).substr(0, 1500)
                      << "\ntheirs: " << json::serialize(*first).substr(0, 1500);
        break;
      }
      std::swap(*first, *match);
    }
  }
}

// For a file of Tailfin's own events. The JDK finds each of them under the JDK's name with the
// JDK's fields, and the first of a run of like events also whole, under the name of its companion.
void ExpectSamePublicEvents(const std::string& our_lines, const std::string& their_lines) {
  const EventsByType theirs = Parse(their_lines);
  std::string ours_cut, theirs_cut;
  for (auto& [type, events] : Parse(our_lines)) {
    ASSERT_TRUE(theirs.contains(type)) << type;
    for (const json::value& event : theirs.at(type)) theirs_cut += json::serialize(event) + '\n';
    const json::object& public_fields = theirs.at(type)[0].at("fields").as_object();
    const auto companions = theirs.find("tailfin." + type.substr(type.find('.') + 1) + "Details");
    if (companions != theirs.end()) {
      json::object whole = companions->second[0].as_object();
      whole.at("type") = type;
      whole.at("fields").as_object().erase("copies");
      EXPECT_TRUE(std::ranges::any_of(events, [&](auto& ours) { return Agree(ours, whole); }))
          << type;
    }
    for (json::value& event : events) {
      json::object fields;
      for (const auto& [name, value] : event.at("fields").as_object()) {
        if (public_fields.contains(name) || companions == theirs.end()) fields[name] = value;
      }
      event.at("fields") = std::move(fields);
      if (type == "jdk.DataLoss") event.at("duration") = 0;
      if (type == "jdk.ExecutionSample" && event.at("stack") == json::array())
        event.at("stack") = json::array{"[no stack]"};
      ours_cut += json::serialize(event) + '\n';
    }
  }
  ExpectSameEvents(ours_cut, theirs_cut);
}

class Jdk : public FormatsTest {
 protected:
  void SetUp() override {
    if (JdkVersion() < 11) GTEST_SKIP() << "the test programs need JDK 11";
  }

  // We read the file as the JDK does, and the JDK finds all of it again after a trip through .tfin.
  void ExpectAgreementOn(const std::string& file) {
    const std::string back = Convert(Convert(file, "trip.tfin"), "back.jfr");
    box_.MustRun({"verify", box_.Path("trip.tfin")});
    Tool(Java({"JdkReader", file, back}));
    ExpectSameEvents(box_.MustRun({"print", "--json", file}), Content(file + ".shallow"));
    ExpectSameEvents(Content(back + ".deep"), Content(file + ".deep"));
  }

  std::string Jfr(const Words& arguments) { return Tool(Words{JdkTool("jfr")} + arguments); }
};

TEST_F(Jdk, AgreesOnAFreshRecording) {
  const std::string file = box_.Path("fresh.jfr");
  Tool(Java({"JdkRecorder", "varied", file}));
  ExpectAgreementOn(file);
  EXPECT_THAT(Content(box_.Path("back.jfr.deep")), HasSubstr("acme.Owners"));
  EXPECT_THAT(box_.MustRun({"summary", file}), ContainsRegex("Process +[1-9][0-9]* java"));
}

// The folder holds recordings of other producers, and a counts.tsv of file, event type and count.
TEST_F(Jdk, AgreesOnPublicRecordings) {
  const char* const chosen = getenv("TAILFIN_TEST_RECORDINGS");
  const std::string folder = chosen != nullptr ? chosen : SourcePath("../shared/recordings");
  if (!std::filesystem::is_directory(folder)) {
    GTEST_SKIP() << "there is no folder of public recordings at " << folder;
  }
  std::map<std::string, json::object> counts;
  for (const std::string& line : Lines(Content(folder + "/counts.tsv"))) {
    std::string file, type;
    int64_t count = 0;
    // `jfr summary` also counts the records that hold constants and types.
    if (std::istringstream(line) >> file >> type >> count && !type.ends_with(".Checkpoint") &&
        !type.ends_with(".Metadata")) {
      counts[file][type] = count;
    }
  }
  ASSERT_FALSE(counts.empty());
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() != ".jfr") continue;
    const std::string name = entry.path().filename();
    SCOPED_TRACE(name);
    const std::string file = Put(name, Content(entry.path()));
    if (counts.contains(name)) {
      EXPECT_EQ(json::parse(box_.MustRun({"summary", "--json", file})).at("events"), counts[name]);
      ExpectAgreementOn(file);
    } else {
      EXPECT_THAT(box_.Tailfin({"summary", file}).err, HasSubstr("format 0.9"));
    }
  }
}

TEST_F(Jdk, ReadsOurProfileWholeAndChunkByChunk) {
  const std::string file = Convert(Tfin(FeedProfile), "profile.jfr", {"--events", "!Everything"});
  const std::string bytes = Content(file);
  const std::string second =
      Put("second.jfr", bytes.substr(bytes.find(std::string("FLR\0", 4), 1)));
  Tool(Java({"JdkReader", file, second}));
  const Words print{"print", "--json", box_.Path("sample.tfin"), "--events", "!Everything"};
  ExpectSamePublicEvents(box_.MustRun(print), Content(file + ".shallow"));
  ExpectSamePublicEvents(box_.MustRun(print + Words{"--pid", "51"}), Content(second + ".shallow"));
}

TEST_F(Jdk, ItsToolsShowOurSamplesUnderTheStandardNames) {
  const std::string file = Convert(Tfin(FeedProfile), "profile.jfr");
  const std::string printed = Jfr({"print", file});
  EXPECT_THAT(printed, ContainsRegex("com.acme.Svc.handle\\(int, String\\) line: +12"));
  EXPECT_THAT(printed, HasSubstr("state = \"STATE_RUNNABLE\""));
  EXPECT_THAT(printed, HasSubstr("count = -32"));
  EXPECT_THAT(Jfr({"summary", file}), ContainsRegex("jdk.ExecutionSample +12 "));
  if (JdkVersion() < 21) return;
  const std::string view = Jfr({"view", "hot-methods", file});
  EXPECT_THAT(view, ContainsRegex("Svc.parse\\(int, String\\) +3 "));
  EXPECT_THAT(view, ContainsRegex("G1::evacuate\\(\\) +2 ")) << "one sample in each chunk";
}

TEST_F(Jdk, ReadsDeepStacksAwkwardNamesAndCompoundValues) {
  const std::string deep = Convert(Tfin(FeedDeepStacks), "deep.jfr");
  const std::string compound = Convert(Tfin(FeedCompoundValues), "compound.jfr");
  const std::string awkward = Convert(Tfin(FeedAwkwardNames), "awkward.jfr");
  Tool(Java({"JdkReader", deep, awkward}));
  ExpectSamePublicEvents(box_.MustRun({"print", "--json", Tfin(FeedDeepStacks)}),
                         Content(deep + ".shallow"));
  const Words lines = Lines(Content(awkward + ".shallow"));
  ASSERT_EQ(lines.size(), AwkwardTexts().size());
  for (size_t index = 0; index < lines.size(); ++index) {
    const json::value event = json::parse(lines[index]);
    const json::value text(ValidUtf8(AwkwardTexts()[index]));
    EXPECT_TRUE(event.at("thread") == text && event.at("stack").at(0) == text &&
                event.at("fields").as_object().begin()->value() == text)
        << index;
  }
  EXPECT_THAT(Jfr({"metadata", compound}), HasSubstr("@Owner(\"search team\")"));
}

TEST_F(Jdk, RepairSavesWhatAKilledJvmLeaves) {
  if (JdkVersion() < 14) GTEST_SKIP() << "this JDK writes no types until it finishes a chunk";
  const std::string repository = box_.Path("repository");
  std::filesystem::create_directory(repository);
  Child jvm(Java({"-XX:StartFlightRecording", "-XX:FlightRecorderOptions=repository=" + repository,
                  "JdkRecorder", "endless"}));
  std::string chunk;
  WaitUntil("the JVM has flushed twice", [&] {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(repository)) {
      if (entry.path().extension() == ".jfr") chunk = entry.path();
    }
    // Each flush ends with a copy of the header.
    const std::string bytes = chunk.empty() ? "" : Content(chunk);
    const std::string magic("FLR\0", 4);
    return bytes.find(magic, 1) < bytes.rfind(magic) &&
           box_.Tailfin({"summary", chunk}).out.find("acme.Request") != std::string::npos;
  });
  jvm.Kill();
  const Outcome verdict = box_.Tailfin({"verify", chunk});
  EXPECT_EQ(verdict.status, 1);
  EXPECT_THAT(verdict.err, HasSubstr("never finished"));
  EXPECT_THAT(verdict.err, ::testing::Not(HasSubstr("lacks the metadata")));
  const std::string repaired = box_.Path("repaired.jfr");
  box_.MustRun({"repair", chunk, "-o", repaired});
  box_.MustRun({"verify", repaired});
  EXPECT_THAT(Jfr({"summary", repaired}), ContainsRegex("acme.Request +[1-9]"));
}

}  // namespace
}  // namespace tailfin::testing
