// What a CPU sample of a JVM holds.
#include <algorithm>
#include <filesystem>

#include "tests/scenario/jvm/jvm_fixture.hpp"

namespace tailfin::testing {
namespace {

using model::FrameKind;
using ::testing::Contains;
using ::testing::HasSubstr;

using JvmStacks = JvmTest;

int LineOf(const std::string& comment) {
  const std::string text = ReadWholeFile(SourcePath("tests/programs/java/Workloads.java")).value();
  return 1 + static_cast<int>(std::ranges::count(text.substr(0, text.find(comment)), '\n'));
}

bool IsWhole(const Event& sample) { return !sample.stack.empty() && !sample.truncated; }

double ShareInMode(const Events& samples, const std::string& mode) {
  return Share(samples, [&](const Event& sample) { return sample.fields.at("mode") == mode; });
}

// A description of each distinct frame: its name, kind, package, module and loader.
std::vector<std::string> DescribeFrames(const Recording& recording) {
  std::vector<std::string> descriptions;
  for (const model::Chunk& chunk : recording.chunks) {
    const model::Constants& all = chunk.constants;
    for (model::Id id = 1; id <= all.frames.count(); ++id) {
      const model::Class& holder = all.classes[all.methods[all.frames[id].method].holder];
      const model::Package& package = all.packages[holder.package];
      const model::ClassLoader& loader = all.class_loaders[holder.class_loader];
      descriptions.push_back(all.FrameName(id) +
                             (all.frames[id].kind == FrameKind::kInlined ? " inlined" : "") +
                             (holder.hidden ? " hidden" : "") + " in " + package.name + '/' +
                             all.modules[package.module].name + '/' + loader.name);
    }
  }
  return descriptions;
}

TEST_F(JvmStacks, HaveLinesAndInlinedFrames) {
  StartAndAttach().Ask("spin 400");
  const Recording recording = Dump();
  const Events samples = SamplesOf(recording, "spin");
  const std::vector<int> lines{LineOf("The inlined line"), LineOf("The caller's line")};
  EXPECT_GT(Share(samples,
                  [&](const Event& sample) {
                    return sample.stack.size() > 2 && sample.stack[0] == "programs.Workloads.mix" &&
                           sample.stack[1] == "programs.Workloads.spin" &&
                           std::equal(lines.begin(), lines.end(), sample.lines.begin());
                  }),
            0.3);
  EXPECT_GT(ShareInMode(samples, "compiled"), 0.5);
  EXPECT_THAT(DescribeFrames(recording), Contains(HasSubstr("programs.Workloads.mix inlined")));
}

TEST_F(JvmStacks, NameSharedAndHiddenClassesWithTheirOrigin) {
  StartAndAttach().Ask("sort 100");
  const std::vector<std::string> frames = DescribeFrames(Dump());
  const bool has_modules = JdkVersion() > 8;
  EXPECT_THAT(frames, Contains(has_modules ? "java.lang.Thread.run in java.lang/java.base/bootstrap"
                                           : "java.lang.Thread.run in java.lang//bootstrap"));
  EXPECT_THAT(frames, Contains(has_modules ? "programs.Workloads.sort in programs//app"
                                           : "programs.Workloads.sort in programs//"));
  EXPECT_THAT(frames, Contains(::testing::MatchesRegex(
                          R"(programs\.Target\$\$Lambda[^+]*\.run hidden in programs//.*)")));
}

TEST_F(JvmStacks, BelongToJavaThreadsOlderAndYoungerThanTheAgent) {
  StartAndAttach();
  const std::map<std::string, uint64_t> expected{
      {"an elder thread with a long name, né 🐟", std::stoull(jvm_->Ask("elder 60"))},
      {"spin", std::stoull(jvm_->Ask("spin 60"))}};
  const Recording recording = Dump();
  std::map<std::string, uint64_t> found;
  for (const model::Chunk& chunk : recording.chunks) {
    for (model::Id id = 1; id <= chunk.constants.threads.count(); ++id) {
      found[chunk.constants.threads[id].java_name] = chunk.constants.threads[id].java_id;
    }
  }
  EXPECT_THAT(found, ::testing::IsSupersetOf(expected));
  EXPECT_GT(ShareWithFrame(SamplesOf(recording, "an elder"), "programs.Workloads.spin"), 0.5);
}

class JvmStacksInAnyCode : public JvmTest, public ::testing::WithParamInterface<const char*> {};

TEST_P(JvmStacksInAnyCode, ReachTheFirstFrame) {
  StartWithAgent({GetParam()});
  const Words workloads{"dispatch", "copy", "clock", "raise", "compress", "allocate"};
  for (const std::string& workload : workloads) jvm_->Ask(workload + " 250");
  const Recording recording = Dump();
  for (const std::string& workload : workloads) {
    const auto is_right = [&](const Event& sample) {
      return IsWhole(sample) && sample.HasFrame("programs.Workloads." + workload) &&
             sample.stack.back() == "java.lang.Thread.run";
    };
    // Some samples find the thread starting, or loading classes on its way there.
    EXPECT_GT(Share(SamplesOf(recording, workload), is_right), 0.85) << workload;
  }
  EXPECT_GT(ShareInMode(SamplesOf(recording, "compress"), "native"), 0.7);
  const bool interprets = GetParam() == std::string("-Xint");
  EXPECT_GT(ShareInMode(SamplesOf(recording, "dispatch"), interprets ? "interpreted" : "compiled"),
            0.5);
  ExpectQuietEnd();
}

INSTANTIATE_TEST_SUITE_P(, JvmStacksInAnyCode,
                         ::testing::Values("-Xint", "-XX:TieredStopAtLevel=1",
                                           "-XX:-TieredCompilation", "-Xcheck:jni"));

TEST_F(JvmStacks, OfVirtualThreadsHoldTheirOwnFrames) {
  if (JdkVersion() < 21) GTEST_SKIP() << "this JDK has no virtual threads";
  StartAndAttach().Ask("virtual 400");
  Events samples = Dump().OfType("jdk.ExecutionSample");
  std::erase_if(samples, [](const Event& sample) { return !sample.HasFrame("*.yieldAtDepth"); });
  EXPECT_GT(Share(samples, IsWhole), 0.9);
  EXPECT_GT(ShareWithFrame(samples, "java.lang.VirtualThread.run"), 0.9);
  ExpectQuietEnd();
}

TEST_F(JvmStacks, AreWholeUpTo2048FramesInEveryFormat) {
  StartAndAttach();
  for (const size_t depth : {63, 65, 2048, 10000}) jvm_->Ask("descend " + std::to_string(depth));
  const Recording recording = Dump();
  const std::string jfr = Convert(".jfr");
  sandbox_.MustRun({"convert", jfr, "-o", sandbox_.Path("back.tfin")});
  for (const Recording& read : {recording, Recording::Load(sandbox_.Path("back.tfin"))}) {
    for (const size_t depth : {63, 65, 2048, 10000}) {
      const auto is_right = [&](const Event& sample) {
        return sample.stack.size() == std::min<size_t>(depth, 2048) &&
               sample.truncated == (depth > 2048);
      };
      EXPECT_GT(Share(SamplesOf(read, "depth " + std::to_string(depth)), is_right), 0.5) << depth;
    }
  }

  for (const std::string extension : {".jsonl", ".folded"}) {
    for (const std::string depth : {"2048", "10000"}) {
      const std::string path = sandbox_.Path(depth + extension);
      sandbox_.MustRun({"convert", DumpPath(), "--thread", "depth " + depth, "-o", path});
      const std::string text = ReadWholeFile(path).value();
      EXPECT_THAT(text, HasSubstr(depth == "2048" ? "programs.Target$1.run" : "truncated"));
    }
  }
  EXPECT_THAT(
      Jfr({"print", "--json", "--stack-depth", "1", "--events", "jdk.ExecutionSample", jfr}),
      HasSubstr(R"("truncated": true)"));
}

TEST_F(JvmStacks, OfJavacAreAtLeast95PercentUsable) {
  const std::string jdk = std::filesystem::path(JdkTool("javac")).parent_path().parent_path();
  const Words compile{SourcePath("tests/programs/java/compile-jdk.sh"), sandbox_.Path("work"),
                      "java.xml"};
  ASSERT_EQ(RunCommand(compile, {"JAVA_HOME=" + jdk, "UNPACK_ONLY=1"}).status, 0);
  sandbox_.MustRun({"daemon", "start"});
  jvm_ = std::make_unique<Child>(
      compile, sandbox_.Environment() +
                   Words{"JAVA_HOME=" + jdk, "JAVAC_OPTIONS=-J-agentpath:" + AgentPath()});
  Recording recording;
  WaitUntil("javac has done some work", [&] {
    if (sandbox_.Tailfin({"dump", jvm_->pid_text(), "-o", DumpPath()}).status != 0) return false;
    recording = Recording::Load(DumpPath());
    usleep(500'000);
    return SamplesOf(recording, "main").size() >= 250;
  });
  EXPECT_GE(Share(SamplesOf(recording, ""), IsWhole), 0.95);
  EXPECT_GE(Share(SamplesOf(recording, "main"), IsWhole), 0.95);
  EXPECT_GE(ShareWithFrame(SamplesOf(recording, "main"), "com.sun.tools.javac.Main.main"), 0.9);
  EXPECT_GE(Share(SamplesOf(recording, "C2 Compiler"), IsWhole), 0.95);
}

}  // namespace
}  // namespace tailfin::testing
