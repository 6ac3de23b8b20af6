// A recorded JVM prints, compiles and ends as a plain one does.
#include <set>

#include "tests/scenario/jvm_harm/harm_fixture.hpp"

namespace tailfin::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using ::testing::Not;

class JvmUnchanged : public JvmHarmTest {
 protected:
  // The lines of -XX:+PrintCompilation that discard code, up to the program's next answer.
  Words DiscardedCode() {
    Words lines;
    for (std::string line = jvm_->ReadLine(); !line.ends_with("done"); line = jvm_->ReadLine()) {
      if (line.find("made not entrant") != std::string::npos) lines.push_back(line);
    }
    return lines;
  }
};

TEST_F(JvmUnchanged, AProgramSeesNoDifference) {
  Words command = Program({"-Xcheck:jni"}, "Observer");
  if (JdkVersion() < 24) {
    command = Program({"-Xcheck:jni", JdkVersion() >= 18 ? "-Djava.security.manager=allow" : "-ea"},
                      "Observer") +
              Words{"with a security manager"};
  }
  const Outcome plain = RunCommand(command);
  ASSERT_EQ(plain.status, 7) << plain;
  ExpectSame(Record({}, command), plain);
  EXPECT_THAT(Values(Recording::Load(DumpPath()), "harm.Said", "text"), ElementsAre("nine"));
}

// The jar is a plain one. To read a multi-release jar, JDK 25 needs archived objects that it builds
// anew for any agent with a load hook, and that draws hashes.
TEST_F(JvmUnchanged, TheAgentsStartDrawsNoIdentityHash) {
  const Words command = Program({"-cp", BuildPath("tests/harm-main.jar")}, "Hashes");
  const Outcome plain = RunCommand(command);
  ASSERT_THAT(plain.out, HasSubstr("java.lang.Object@")) << plain;
  ExpectSame(Record({}, command), plain);
}

TEST_F(JvmUnchanged, OutOfMemoryErrorsAreRecordedAndNotPrinted) {
  const std::string log = sandbox_.Path("log");
  // The JVM's own warning about the thread has numbers that differ between runs.
  const Words command = Program({"-XX:MaxMetaspaceSize=16m", "-Xlog:os+thread=off",
                                 "-Xlog:all=warning,gc:file=" + log + ":tags"},
                                "Exhausted");
  const Outcome plain = RunCommand(command);
  ASSERT_EQ(plain.out, "ready\nheap\narray\nthread\nmetaspace\n") << plain;
  ExpectSame(Record({}, command), plain);
  EXPECT_THAT(Values(Recording::Load(DumpPath()), "jdk.JavaErrorThrow", "message"),
              IsSupersetOf({HasSubstr("Java heap space"), HasSubstr("array size"),
                            HasSubstr("native thread"), HasSubstr("Metaspace")}));
  const std::string logged = ReadWholeFile(log).value();
  EXPECT_THAT(logged, Not(HasSubstr("jvmti")));
  EXPECT_THAT(logged, ::testing::ContainsRegex("\n\\[gc *\\] GC"))
      << "the log keeps its decorators";

  Launch(command);
  ASSERT_EQ(jvm_->ReadLine(), "ready");
  Tell("attach", {"--trigger", "event jdk.JavaErrorThrow --after 0s"});
  EXPECT_EQ(jvm_->Ask(""), "heap");
  WaitUntil("there is a snapshot", [&] {
    return sandbox_.MustRun({"ls", "--json"}).find("JavaErrorThrow") != std::string::npos;
  });
  EXPECT_EQ(jvm_->Finish().out, "array\nthread\nmetaspace\n");
  EXPECT_EQ(Dump().OfType("tailfin.Trigger").size(), 1);
}

TEST_F(JvmUnchanged, OnlyAnExplicitEventsDiscardsCompiledCode) {
  // With one compiler, no method is discarded for a better version of itself.
  const Words command =
      Program({"-Xbatch", "-XX:TieredStopAtLevel=1", "-XX:+PrintCompilation"}, "Warm");
  Launch(command);
  DiscardedCode();
  for (const char* round : {"first", "after a detach"}) {
    EXPECT_THAT(Tell("attach"), HasSubstr("add --events '*'")) << round;
    EXPECT_THAT(Dump().OfType("harm.Said"), IsEmpty());
    Tell("detach");
    jvm_->WriteLine("");
    EXPECT_THAT(DiscardedCode(), IsEmpty()) << round;
  }

  EXPECT_THAT(Tell("attach", {"--events", "*"}), Not(HasSubstr("--events")));
  Words discarded;
  WaitUntil("events are recorded", [&] {
    jvm_->WriteLine("");
    discarded = discarded + DiscardedCode();
    return !Dump().OfType("harm.Said").empty();
  });
  EXPECT_THAT(discarded, Contains(HasSubstr("harm.Warm::serve")));
}

TEST_F(JvmUnchanged, HotProfilesSpareRecursionAndDeepStacks) {
  Launch(Program({"-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,harm.Recursive::at*"},
                 "Recursive"));
  ASSERT_EQ(jvm_->ReadLine(), "ready");
  Tell("attach", {"--profile", "hot", "--cpu", "1ms", "--every", "100"});
  Words profiled;
  WaitUntil("a method has been profiled", [&] {
    jvm_->Ask("");
    profiled = Values(Dump(), "tailfin.MethodCounts", "method");
    return !profiled.empty();
  });
  jvm_->Ask("");
  profiled = Values(Dump(), "tailfin.MethodCounts", "method");
  EXPECT_THAT(std::set(profiled.begin(), profiled.end()), ElementsAre("harm.Recursive.atTheTop"));
  ExpectQuietEnd();
}

TEST_F(JvmUnchanged, ANewerJdkGetsOnlyWhatNeedsNoInternals) {
  const Words newer{"-agentpath:" + BuildPath("tests/libnext_jdk.so") + "=26"};
  const Words everything{"--trace", "harm.*", "--profile", "harm.*", "--lock", "0ms",
                         "--alloc", "1k",     "--events",  "*",      "--cpu",  "1ms"};
  const auto expect_little = [](const Recording& recording) {
    EXPECT_THAT(Notices(recording), Contains(HasSubstr("knows the internals of HotSpot 8 to 25")));
    EXPECT_THAT(recording.OfType("jdk.JVMInformation"), Not(IsEmpty()));
    for (const char* type :
         {"jdk.MethodTrace", "tailfin.MethodCounts", "harm.Said", "jdk.BooleanFlag"}) {
      EXPECT_THAT(recording.OfType(type), IsEmpty()) << type;
    }
    EXPECT_THAT(recording.OfType("jdk.ExecutionSample"), Not(IsEmpty()));
    EXPECT_EQ(ShareWithFrame(recording.events, "harm.*"), 0);
  };
  const Words command = Program(newer, "Observer");
  ExpectSame(Record(everything, command), RunCommand(command));
  expect_little(Recording::Load(DumpPath()));

  Launch(Program(newer, "Recursive"));
  ASSERT_EQ(jvm_->ReadLine(), "ready");
  EXPECT_THAT(Tell("attach"), HasSubstr("use a newer Tailfin"));
  EXPECT_THAT(Tell("set", everything), HasSubstr("use a newer Tailfin"));
  jvm_->Ask("");
  expect_little(Dump());
  ExpectQuietEnd();
}

}  // namespace
}  // namespace tailfin::testing
