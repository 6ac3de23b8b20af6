// What the last release has stored, and what was built against it, works with this build. These
// tests run that release's own programs, which tools/build-released.sh builds from git.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <csignal>
#include <filesystem>
#include <numeric>
#include <regex>

#include "common/base/error.hpp"
#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;
using namespace ::testing;

std::string ReleasedPath(const std::string& relative) {
  return SourcePath("build/released/install/" + relative);
}

Words SortedLines(const std::string& text) {
  Words lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  std::ranges::sort(lines);
  return lines;
}

// Both are sorted.
Words Without(const Words& lines, const Words& others) {
  Words rest;
  std::ranges::set_difference(lines, others, std::back_inserter(rest));
  return rest;
}

std::vector<int64_t> FromZeroTo(size_t count) {
  std::vector<int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

// The programs in one folder: the release's, or this build's.
struct Install {
  std::string prefix;

  std::string Tool(const std::string& name) const { return prefix + "bin/" + name; }
  std::string LibraryPath() const { return "LD_LIBRARY_PATH=" + prefix + "lib"; }
};

class Released : public Test, public Sandbox {
 protected:
  void SetUp() override {
    if (!fs::exists(ReleasedPath("commit"))) {
      GTEST_SKIP() << "the last release has not been built; see tools/build-released.sh";
    }
  }

  // Gives the standard output; throws unless the status is 0.
  std::string Ask(const Install& install, const Words& arguments) const {
    Outcome outcome = RunCommand(Words{install.Tool("tailfin")} + arguments, Environment());
    if (outcome.status != 0) {
      throw Error(fmt::format("`{} {}` gave status {}: {}", install.Tool("tailfin"),
                              fmt::join(arguments, " "), outcome.status, outcome.err));
    }
    return std::move(outcome.out);
  }

  void StartDaemon(const Install& install, const Words& flags = {}) {
    daemon_ = std::make_unique<Child>(Words{install.Tool("tailfind")} + flags, Environment());
    WaitUntil("the daemon listens", [&] {
      return RunCommand({install.Tool("tailfin"), "daemon", "status"}, Environment()).status == 0;
    });
  }

  // The release's C++ test program, with the library of `install`. It returns once that answers.
  std::unique_ptr<Child> StartEmitter(const Install& install) const {
    auto emitter = std::make_unique<Child>(Words{ReleasedPath("programs/emitter")},
                                           Environment() + Words{install.LibraryPath()});
    emitter->Ask("ticks 0");
    return emitter;
  }

  // `what` is a process or a snapshot.
  std::string Dump(const Install& install, const std::string& what) const {
    const std::string path = Path(what + ".tfin");
    Ask(install, {"dump", what, "-o", path});
    Ask(install, {"verify", path});
    return path;
  }

  Words Print(const Install& install, const std::string& file) const {
    // The last release does not print an event's host.
    static const std::regex host(R"(,"host":"[^"]*"(,"pid":))");
    Words lines = SortedLines(Ask(install, {"print", "--json", file}));
    for (std::string& line : lines)
      line = std::regex_replace(line, host, "$1", std::regex_constants::format_first_only);
    std::ranges::sort(lines);
    return lines;
  }

  std::vector<int64_t> Ticks(const Install& install, const std::string& pid) const {
    std::vector<int64_t> numbers;
    for (const Event& tick : Recording::Load(Dump(install, pid)).OfType("app.Tick")) {
      numbers.push_back(tick.Number("number"));
    }
    std::ranges::sort(numbers);
    return numbers;
  }

  json::value List(const Install& install) const {
    return json::parse(Ask(install, {"ls", "--json"}));
  }

  // Null if it is not listed.
  json::value Listed(const Install& install, const std::string& pid, const char* key) const {
    const json::value list = List(install);
    for (const json::value& process : list.at("processes").as_array()) {
      if (json::serialize(process.at("pid")) == pid) return process.at(key);
    }
    return nullptr;
  }

  const Install old_{ReleasedPath("")};
  const Install new_{BuildPath("")};
  std::unique_ptr<Child> daemon_;
};

// The parameter is the signal that ends the release's daemon.
class ReleasedRepository : public Released, public WithParamInterface<int> {
 protected:
  static constexpr size_t kChunks = 4;

  void EmitOverSeveralChunks(Child& emitter) const {
    emitter.Ask("kinds 1");
    WaitUntil("the stream has several chunks", [&] {
      emitter.Ask("ticks 100");
      return Recording::Load(Dump(old_, emitter.pid_text())).chunks.size() >= kChunks;
    });
  }

  void AwaitEnd(const std::string& pid) const {
    WaitUntil("the stream has ended", [&] { return Listed(old_, pid, "state") == "exited"; });
  }

  std::string RecordNativeProgram() const {
    const auto emitter = StartEmitter(old_);
    EmitOverSeveralChunks(*emitter);
    emitter->Finish();
    AwaitEnd(emitter->pid_text());
    return emitter->pid_text();
  }

  std::string RecordJvm() const {
    Child jvm(
        {JdkTool("java"), "-Xmx64m", "-agentpath:" + ReleasedPath("lib/libtailfin.so=cpu=4ms"),
         "-cp", BuildPath("tests/programs.jar"), "programs.Target"},
        Environment());
    jvm.ReadLine();
    jvm.Ask("spin 100");
    jvm.Finish();
    AwaitEnd(jvm.pid_text());
    return jvm.pid_text();
  }

  // It leaves a snapshot.
  std::string RecordCrash() const {
    const auto emitter = StartEmitter(old_);
    EmitOverSeveralChunks(*emitter);
    emitter->Signal(SIGABRT);
    AwaitEnd(emitter->pid_text());
    return emitter->pid_text();
  }

  void AwaitSnapshots(size_t count) const {
    WaitUntil("the snapshots are complete", [&] {
      const json::array all = List(old_).at("snapshots").as_array();
      return all.size() == count &&
             std::ranges::all_of(all, [](const auto& one) { return one.at("complete").as_bool(); });
    });
  }

  bool HasJournal() const {
    return std::ranges::any_of(
        fs::recursive_directory_iterator(Path("home/repository")),
        [](const auto& entry) { return entry.path().filename() == "definitions"; });
  }

  // These keys of each entry, as text.
  static Words Select(const json::value& entries, const Words& keys) {
    Words lines;
    for (const json::value& entry : entries.as_array()) {
      std::string& line = lines.emplace_back();
      for (const std::string& key : keys) line += json::serialize(entry.at(key)) + ' ';
    }
    return lines;
  }
};

TEST_P(ReleasedRepository, IsListedAndDumpedWithTheSameEvents) {
  StartDaemon(old_, {"--rotate", "50ms"});
  const std::string native = RecordNativeProgram();
  const std::string jvm = RecordJvm();
  const std::string crashed = RecordCrash();
  AwaitSnapshots(1);
  // Two streams are still open as the daemon ends. One process outlives that, and one does not.
  const auto living = StartEmitter(old_);
  const auto dying = StartEmitter(old_);
  EmitOverSeveralChunks(*living);
  EmitOverSeveralChunks(*dying);
  Ask(old_, {"trigger", living->pid_text(), "rss > 1k", "--after", "0", "--limit", "1"});
  AwaitSnapshots(2);
  Ask(old_, {"trigger", living->pid_text(), "--remove"});
  // Their last chunks stay unfinished.
  Ask(old_, {"daemon", "start", "--rotate", "1h"});
  living->Ask("ticks 100");
  dying->Ask("ticks 100");

  const Words ended{native, jvm, crashed, "s1", "s2"};
  const Words open{living->pid_text(), dying->pid_text()};
  std::map<std::string, Words> events;
  for (const std::string& what : ended + open) {
    const std::string file = Dump(old_, what);
    events[what] = Print(old_, file);
    EXPECT_THAT(events[what],
                Contains(HasSubstr(what == jvm ? "programs.Workloads.spin" : "app.Kinds")));
    MustRun({"verify", file});
    EXPECT_EQ(Print(new_, file), events[what]) << "the release's dump of " << what;
  }
  const json::value old_list = List(old_);
  daemon_->Signal(GetParam());
  daemon_->Finish();
  dying->Kill();
  ASSERT_TRUE(HasJournal());

  // The second daemon reads whatever the first has made of the files.
  for (int start = 1; start <= 2; ++start) {
    SCOPED_TRACE(fmt::format("start {} of the new daemon", start));
    StartDaemon(new_);
    const json::value list = List(new_);
    const Words process_keys{"pid", "name"};
    EXPECT_THAT(Select(list.at("processes"), process_keys),
                UnorderedElementsAreArray(Select(old_list.at("processes"), process_keys)));
    const Words snapshot_keys{"id", "pid", "name", "reason", "time", "complete"};
    EXPECT_EQ(Select(list.at("snapshots"), snapshot_keys),
              Select(old_list.at("snapshots"), snapshot_keys));
    for (const std::string& what : ended) {
      const Words now = Print(new_, Dump(new_, what));
      EXPECT_THAT(Without(events[what], now), IsEmpty()) << "lost from " << what;
      EXPECT_THAT(Without(now, events[what]), IsEmpty()) << "added to " << what;
    }
    // Both daemons have gone on to record facts about these, and the gap between the two.
    for (const std::string& what : open) {
      const Words now = Print(new_, Dump(new_, what));
      EXPECT_THAT(Without(events[what], now), IsEmpty()) << "lost from " << what;
      EXPECT_THAT(Without(now, events[what]), Each(Not(HasSubstr(R"({"type":"app.)"))))
          << "added to " << what;
    }
    MustRun({"daemon", "stop"});
    EXPECT_EQ(daemon_->Finish().status, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(, ReleasedRepository, Values(SIGTERM, SIGKILL), [](const auto& info) {
  return info.param == SIGTERM ? "AfterAStop" : "AfterAKill";
});

TEST_F(Released, ItsRecordingOfACommandOpens) {
  const std::string file = Path("run.tfin");
  Ask(old_, {"run", "--cpu", "1ms", "-o", file, "--", "sh", "-c",
             "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done; /bin/true"});
  MustRun({"verify", file});
  EXPECT_THAT(Print(old_, file), Contains(HasSubstr("jdk.ExecutionSample")));
  EXPECT_EQ(Print(new_, file), Print(old_, file));
  std::string summary = Ask(old_, {"summary", "--json", file});
  summary.insert(summary.find(R"("processes")"), R"("cpu":null,)");
  EXPECT_EQ(Ask(new_, {"summary", "--json", file}), summary);
}

// The programs give the same events with the new library as with the one that they were built for.
TEST_F(Released, ItsCAndCxxProgramsRecordWithTheNewLibrary) {
  const auto record = [&](const Install& install) {
    StartDaemon(install);
    Child c({ReleasedPath("programs/c_emitter")}, Environment() + Words{install.LibraryPath()});
    EXPECT_EQ(c.Finish().status, 0);
    const auto cxx = StartEmitter(install);
    EXPECT_THAT(ReadWholeFile("/proc/" + cxx->pid_text() + "/maps").value(),
                HasSubstr(fs::canonical(install.prefix + "lib/libtailfin.so").string()));
    EXPECT_EQ(cxx->Ask("ticks 3"), "3");
    EXPECT_EQ(cxx->Ask("short 2"), "2");
    EXPECT_EQ(cxx->Ask("kinds 1"), "1");
    EXPECT_EQ(cxx->Finish().status, 0);

    Words events;
    for (const std::string& pid : {c.pid_text(), cxx->pid_text()}) {
      for (const Event& event : Recording::Load(Dump(install, pid)).events) {
        if (event.type.starts_with("jdk.") || event.type.starts_with("tailfin.")) continue;
        events.push_back(
            fmt::format("{} on {}: {}", event.type, event.thread, PrintToString(event.fields)));
      }
    }
    Ask(install, {"daemon", "stop"});
    daemon_->Finish();
    return events;
  };
  const Words before = record(old_);
  EXPECT_THAT(before, SizeIs(9));
  EXPECT_THAT(record(new_), UnorderedElementsAreArray(before));
}

// As docs/faults.md says: replace the files, restart the daemon, and restart what it then names.
TEST_F(Released, IsUpgradedUnderAProgramThatKeepsWriting) {
  const Install installed{Path("prefix/")};
  const auto install = [&](const Install& from) {
    for (const std::string file : {"bin/tailfin", "bin/tailfind", "lib/libtailfin.so"}) {
      fs::create_directories(fs::path(installed.prefix + file).parent_path());
      fs::copy_file(from.prefix + file, Path("new file"));
      fs::rename(Path("new file"), installed.prefix + file);
    }
  };
  install(old_);
  StartDaemon(installed);
  const auto emitter = StartEmitter(installed);
  const std::string pid = emitter->pid_text();
  EXPECT_EQ(emitter->Ask("ticks 1000"), "1000");

  install(new_);
  EXPECT_EQ(emitter->Ask("ticks 1000"), "1000");
  Ask(installed, {"daemon", "stop"});
  EXPECT_EQ(daemon_->Finish().status, 0);
  StartDaemon(installed);
  EXPECT_EQ(Ticks(installed, pid), FromZeroTo(2000));

  // The release's agent has another layout of the shared memory, so its process is named, and is
  // sampled from outside until it is restarted.
  WaitUntil("it is named", [&] { return Listed(installed, pid, "outdatedAgent") == true; });
  EXPECT_THAT(Ask(installed, {"daemon", "status"}), ContainsRegex("Outdated +" + pid));
  emitter->Ask("ticks 1000");
  const Outcome outcome = emitter->Finish();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out + outcome.err, "");

  const auto restarted = StartEmitter(installed);
  EXPECT_EQ(restarted->Ask("ticks 1000"), "1000");
  EXPECT_EQ(Ticks(installed, restarted->pid_text()), FromZeroTo(1000));
  EXPECT_EQ(Listed(installed, restarted->pid_text(), "outdatedAgent"), false);
}

}  // namespace
}  // namespace tailfin::testing
