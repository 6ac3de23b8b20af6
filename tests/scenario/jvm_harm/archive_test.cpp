// Class archives of every kind, with a multi-release jar. See Archived.java.
#include "tests/scenario/jvm_harm/harm_fixture.hpp"

namespace tailfin::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kOutput = "ready\nnine\nextra\n";
constexpr const char* kVersioned = "harm.Edition.name,harm.Extra.toString";

class JvmArchive : public JvmHarmTest {
 protected:
  void SetUp() override {
    if (JdkVersion() < 17) GTEST_SKIP() << "this JDK lacks most kinds of archive";
    JvmHarmTest::SetUp();
  }

  std::string Archive() const { return sandbox_.Path("archive"); }
  std::string Log() const { return sandbox_.Path("log"); }

  // With every setting that changes or defines a class.
  void RecordPreparation(const Words& options) {
    const Outcome outcome =
        Record({"--trace", "harm.*", "--profile", "harm.*", "--lock", "1ms", "--events", "*"},
               Program(options, "Archived"));
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_THAT(outcome.out + outcome.err,
                Not(::testing::ContainsRegex("[Tt]ailfin[A-Z/]|harm/(Archived|Edition)")));
    EXPECT_THAT(
        Notices(Recording::Load(DumpPath())),
        Contains(HasSubstr("no Java method is traced: this JVM is preparing a class archive")));
  }

  Words Using(const Words& options) const {
    return Program(options + Words{"-Xlog:class+load:file=" + Log() + "::filecount=0"}, "Archived");
  }

  void ExpectFromArchive(const Words& classes) const {
    const std::string log = ReadWholeFile(Log()).value();
    for (const std::string& name : classes) {
      // JDK 25 may refuse to archive a class that has no base version.
      if (name == "Extra" && JdkVersion() >= 25) continue;
      EXPECT_NE(log.find("harm." + name + " source: shared objects file"), std::string::npos)
          << name;
    }
  }

  static void ExpectProbesInTheRightVersion(const Recording& recording) {
    EXPECT_THAT(Values(recording, "jdk.MethodTrace", "returned"), ElementsAre("nine", "extra"));
    EXPECT_THAT(Values(recording, "tailfin.MethodCounts", "invocations"), ElementsAre("1", "1"));
    EXPECT_THAT(Values(recording, "harm.Said", "text"), ElementsAre("nine"));
  }

  // Of an archive that a recorded JVM has prepared.
  void ExpectUsable(const Words& options) {
    EXPECT_EQ(ReadWholeFile(Archive()).value().find("java/lang/Tailfin"), std::string::npos);
    const Outcome plain = RunCommand(Using(options));
    EXPECT_EQ(plain.out + plain.err, kOutput);
    ExpectFromArchive({"Archived", "Edition", "Extra"});

    ExpectSame(Record({}, Using(options) + Words{"event"}), plain);
    ExpectFromArchive({"Archived", "Edition", "Extra"});
    EXPECT_THAT(Notices(Recording::Load(DumpPath())), Contains(HasSubstr("add --events '*'")));

    const Words probes{"--trace", kVersioned, "--values", "--profile", kVersioned,
                       "--lock",  "1ms",      "--events", "*"};
    ExpectSame(Record(probes, Using(options) + Words{"event"}), plain);
    ExpectProbesInTheRightVersion(Recording::Load(DumpPath()));

    for (const Words& settings : {Words{}, probes}) {
      Launch(Using(options) + Words{"event"});
      ASSERT_EQ(jvm_->ReadLine(), "ready");
      Tell("attach", settings);
      const Outcome rest = jvm_->Finish();
      EXPECT_EQ("ready\n" + rest.out + rest.err, kOutput);
      if (settings.empty()) {
        ExpectFromArchive({"Archived", "Edition", "Extra"});
        EXPECT_THAT(Notices(Dump()), Contains(HasSubstr("add --events '*'")));
      } else {
        EXPECT_THAT(Values(Dump(), "jdk.MethodTrace", "returned"), ElementsAre("nine", "extra"));
      }
    }
  }
};

TEST_F(JvmArchive, Dynamic) {
  RecordPreparation({"-XX:ArchiveClassesAtExit=" + Archive()});
  const Words options{"-XX:SharedArchiveFile=" + Archive()};
  ExpectUsable(options);

  Launch(Using(options + Words{"-agentpath:" + AgentPath() +
                               "=events=*,values,trace=" + kVersioned + ",profile=" + kVersioned}) +
         Words{"event"});
  EXPECT_EQ(jvm_->Finish().out, kOutput);
  ExpectProbesInTheRightVersion(Dump());
}

TEST_F(JvmArchive, AnAttachLeavesNothingInOneThatIsBeingPrepared) {
  Launch(Program({"-XX:ArchiveClassesAtExit=" + Archive()}, "Archived"));
  ASSERT_EQ(jvm_->ReadLine(), "ready");
  EXPECT_THAT(Tell("attach", {"--trace", "harm.*", "--profile", "harm.*", "--lock", "1ms"}),
              HasSubstr("this JVM is preparing a class archive"));
  EXPECT_EQ(jvm_->Finish().status, 0);
  EXPECT_EQ(ReadWholeFile(Archive()).value().find("java/lang/Tailfin"), std::string::npos);
  EXPECT_EQ(RunCommand(Using({"-XX:SharedArchiveFile=" + Archive()})).out, kOutput);
  ExpectFromArchive({"Archived", "Edition", "Extra"});
}

TEST_F(JvmArchive, Static) {
  const std::string list = sandbox_.Path("classes");
  RecordPreparation({"-XX:DumpLoadedClassList=" + list});
  EXPECT_THAT(ReadWholeFile(list).value(), Not(::testing::ContainsRegex("[Tt]ailfin")));
  const Words options{"-XX:SharedArchiveFile=" + Archive()};
  const Outcome dump = Record(
      {"--trace", "harm.*"},
      Program(options + Words{"-Xshare:dump", "-XX:SharedClassListFile=" + list}, "Archived"));
  ASSERT_EQ(dump.status, 0) << dump;
  ExpectUsable(options);
}

TEST_F(JvmArchive, Automatic) {
  if (JdkVersion() < 19) GTEST_SKIP() << "this JDK has no such option";
  const Words options{"-XX:+AutoCreateSharedArchive", "-XX:SharedArchiveFile=" + Archive()};
  RecordPreparation(options);
  ExpectUsable(options);
}

TEST_F(JvmArchive, AotCache) {
  if (JdkVersion() < 24) GTEST_SKIP() << "this JDK has no AOT cache";
  const std::string configuration = "-XX:AOTConfiguration=" + sandbox_.Path("configuration");
  RecordPreparation({"-XX:AOTMode=record", configuration});
  const Words options{"-XX:AOTCache=" + Archive()};
  const Outcome creation =
      Record({"--trace", "harm.*"},
             Program(options + Words{"-XX:AOTMode=create", configuration}, "Archived"));
  ASSERT_EQ(creation.status, 0) << creation;
  ExpectUsable(options);
}

TEST_F(JvmArchive, AJarThatChangesDoesNoHarm) {
  const std::string first = sandbox_.Path("first.jar");
  // The second jar is not opened until the program is told to go on.
  const Words class_path{"-cp", first + ':' + Jar()};
  std::filesystem::copy_file(BuildPath("tests/harm-main.jar"), first);
  ASSERT_EQ(
      RunCommand(Program(class_path + Words{"-XX:ArchiveClassesAtExit=" + Archive()}, "Archived"))
          .status,
      0);
  const Words options = class_path + Words{"-XX:SharedArchiveFile=" + Archive()};
  const std::string moved = sandbox_.Path("moved");

  Launch(Using(options));
  ASSERT_EQ(jvm_->ReadLine(), "ready");
  std::filesystem::rename(Jar(), moved);
  EXPECT_THAT(Tell("attach", {"--trace", kVersioned}), HasSubstr("a jar has changed"));
  EXPECT_EQ(jvm_->Ask(""), "nine");
  std::filesystem::rename(moved, Jar());

  Launch(Using(options + Words{"-agentpath:" + AgentPath()}));
  ASSERT_EQ(jvm_->ReadLine(), "ready");
  std::filesystem::rename(Jar(), moved);
  EXPECT_EQ(jvm_->Ask(""), "nine") << "under default settings, with the jar gone";
  std::filesystem::rename(moved, Jar());

  if (JdkVersion() >= 24) return;  // These read a multi-release jar with Java code.
  Launch(Using(options + Words{"-agentpath:" + AgentPath() + "=events=*"}));
  ASSERT_EQ(jvm_->ReadLine(), "ready");
  std::filesystem::remove(Jar());
  std::filesystem::copy_file(first, Jar());
  const Outcome rest = jvm_->Finish();
  EXPECT_EQ("ready\n" + rest.out + rest.err, kOutput);
  EXPECT_THAT(Notices(Dump()), Contains(HasSubstr("has changed since the JVM started")));
}

}  // namespace
}  // namespace tailfin::testing
