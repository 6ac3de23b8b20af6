// Native stacks and their names, from a real process to a recording.
#include <elf.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;
namespace fs = std::filesystem;

std::string Program(const std::string& name) { return BuildPath("tests/stacks/" + name); }

Matcher<Event> Whole() { return Field(&Event::truncated, false); }
Matcher<Event> Truncated() { return Field(&Event::truncated, true); }
Matcher<Event> StackThat(const Matcher<Words>& matcher) { return Field(&Event::stack, matcher); }
Matcher<Event> Through(const Words& names) { return StackThat(IsSupersetOf(names)); }

class NativeStacks : public Test {
 protected:
  void Start(const Words& command = {Program("stacks_workload")}, const Words& settings = {}) {
    child_.emplace(Words{BuildPath("bin/tailfin"), "run", "-o", sandbox_.Path("out.tfin")} +
                       settings + Words{"--"} + command,
                   sandbox_.Environment());
  }
  std::string Ask(const std::string& line) { return child_.value().Ask(line); }

  Recording Finish() {
    const Outcome outcome = child_.value().Finish();
    EXPECT_EQ(outcome.status, 0) << outcome;
    return Recording::Load(sandbox_.Path("out.tfin"));
  }

  static std::vector<Event> SamplesIn(const Recording& recording, const std::string& function) {
    std::vector<Event> samples = recording.OfType("jdk.ExecutionSample");
    std::erase_if(samples, [&](const Event& sample) { return !sample.HasFrame(function); });
    EXPECT_GE(samples.size(), 3) << function;
    return samples;
  }

  std::vector<Event> SamplesOf(const std::string& command,
                               const std::string& function = "workload::Spin") {
    Start();
    Ask(command);
    return SamplesIn(Finish(), function);
  }

  Sandbox sandbox_;
  std::optional<Child> child_;
};

TEST_F(NativeStacks, AreWholeWithoutFramePointers) {
  EXPECT_THAT(SamplesOf("recurse 2000"),
              Each(AllOf(Whole(), Through({"main", "_start"}),
                         StackThat(Contains("workload::Recurse").Times(2000)))));
}

TEST_F(NativeStacks, AreMarkedBeyondTheDepthLimit) {
  EXPECT_THAT(SamplesOf("recurse 10000"), Each(AllOf(Truncated(), StackThat(SizeIs(Ge(2048))))));
}

TEST_F(NativeStacks, CrossARealignedFrame) {
  EXPECT_THAT(SamplesOf("realigned"),
              Each(AllOf(Whole(), Through({"workload::Realigned", "main"}))));
}

TEST_F(NativeStacks, CrossAHandlerOnAnAlternateStack) {
  EXPECT_THAT(SamplesOf("handler"),
              Each(AllOf(Whole(), Through({"workload::Handler", "workload::InHandler", "main"}))));
}

TEST_F(NativeStacks, CoverACoroutine) {
  EXPECT_THAT(SamplesOf("coroutine"),
              Each(AllOf(Whole(), StackThat(Contains("workload::Recurse").Times(2)))));
}

TEST_F(NativeStacks, ReachTheStartOfAThread) {
  EXPECT_THAT(SamplesOf("thread"), Each(AllOf(Whole(), Not(Through({"main"})))));
}

TEST_F(NativeStacks, CrossTheVdso) {
  Start();
  Ask("clock");
  const Recording recording = Finish();
  EXPECT_THAT(SamplesIn(recording, "*clock_gettime"), Each(AllOf(Whole(), Through({"main"}))));
  Words modules;
  for (const model::Chunk& chunk : recording.chunks) {
    const auto& table = chunk.constants.native_modules;
    for (model::Id id = 1; id <= table.count(); ++id) modules.push_back(table[id].path);
  }
  EXPECT_THAT(modules, Contains("[vdso]"));
}

TEST_F(NativeStacks, CrossALibraryWhoseProgramHeadersWereMovedToItsEnd) {
  std::string bytes = ReadWholeFile(Program("libstacks_red.so")).value_or("");
  Elf64_Ehdr header;
  memcpy(&header, bytes.data(), sizeof header);
  const size_t old_place = std::exchange(header.e_phoff, bytes.size());
  bytes += bytes.substr(old_place, header.e_phnum * sizeof(Elf64_Phdr));
  memcpy(bytes.data(), &header, sizeof header);
  ReplaceFile(sandbox_.Path("patched.so"), bytes);
  Start();
  Ask("load " + sandbox_.Path("patched.so"));
  Ask("work red");
  EXPECT_THAT(SamplesIn(Finish(), "red::Churn"), Each(AllOf(Whole(), Through({"plugin_work"}))));
}

TEST_F(NativeStacks, CrossGeneratedCodeAndNameItFromAPerfMap) {
  sandbox_.MustRun({"daemon", "start"});
  Child child({Program("stacks_workload")},
              sandbox_.Environment() + Words{"LD_PRELOAD=" + BuildPath("lib/libtailfin.so")});
  child.Ask("generated");
  sandbox_.MustRun({"dump", child.pid_text(), "-o", sandbox_.Path("out.tfin")});
  child.Finish();
  EXPECT_THAT(SamplesIn(Recording::Load(sandbox_.Path("out.tfin")), "workload::Spin"),
              Each(AllOf(Whole(), Through({"app.generated", "main"}))));
}

TEST_F(NativeStacks, EndAtAWildFramePointer) { EXPECT_THAT(SamplesOf("wild"), Each(Truncated())); }

TEST_F(NativeStacks, NameThePluginThatWasAtTheAddressAtThatMoment) {
  Start();
  Words addresses;
  for (const std::string name : {"red", "sky", "red"}) {
    const std::string path = sandbox_.Path("plugin.so");
    fs::copy(Program("libstacks_" + name + ".so"), path);
    addresses.push_back(Ask("load " + path));
    Ask("work " + name);
    fs::remove(path);
    Ask("unload");
  }
  ASSERT_EQ(addresses[1], addresses[2]);
  const Recording recording = Finish();
  for (const Event& sample : SamplesIn(recording, "*::Churn")) {
    EXPECT_THAT(sample, AllOf(Whole(), Through({sample.thread + "::Churn", "plugin_work"})));
  }
  EXPECT_THAT(SamplesIn(recording, "red::Churn"), Contains(StackThat(Contains(EndsWith("Mix")))));
  EXPECT_THAT(SamplesIn(recording, "sky::Churn"), Each(Field(&Event::lines, Contains(Gt(0)))));
  EXPECT_THAT(recording.events, Each(StackThat(Each(Not(StartsWith("plugin.so+"))))));
}

// Two files of one size and time take turns in one inode. Only their symbol tables differ.
class Twins : public NativeStacks, public WithParamInterface<std::tuple<bool, bool>> {
 protected:
  static Words Settings() { return std::get<1>(GetParam()) ? Words{"--alloc", "16k"} : Words(); }

  void MakeTwin(const std::string& name, const std::string& original, Words options = {}) {
    if (!std::get<0>(GetParam())) options.emplace_back("--remove-section=.note.gnu.build-id");
    const std::string path = sandbox_.Path(name);
    ASSERT_EQ(RunCommand(Words{"objcopy", "-g"} + options + Words{Program(original), path}).status,
              0);
    fs::last_write_time(path, fs::last_write_time(Program("stacks_twin")));
  }
};

TEST_P(Twins, AsProgramsHaveTheirOwnNames) {
  MakeTwin("red", "stacks_twin");
  MakeTwin("sky", "stacks_twin", {"--redefine-sym", "spin_red=spin_sky"});
  ASSERT_EQ(fs::file_size(sandbox_.Path("red")), fs::file_size(sandbox_.Path("sky")));
  Start({"sh", "-c", R"(cd "$0"; for name in red sky red; do cp -p $name app; ./app $name; done)",
         sandbox_.Path("")},
        Settings());
  const Recording recording = Finish();
  std::map<uint32_t, Words> names;
  for (const Event& event : recording.events) {
    for (const std::string& frame : event.stack) {
      EXPECT_THAT(frame, Not(StartsWith("app+")));
      if (!frame.starts_with("spin_")) continue;
      EXPECT_EQ(frame, "spin_" + event.thread);
      names[event.pid].push_back(frame);
    }
  }
  EXPECT_THAT(names, AllOf(SizeIs(3), Each(Pair(_, SizeIs(Ge(3))))));
}

TEST_P(Twins, AsLibrariesHaveTheirOwnNames) {
  MakeTwin("red", "libstacks_red.so");
  MakeTwin("sky", "libstacks_sky.so");
  Start({Program("stacks_workload")}, Settings());
  const std::string path = sandbox_.Path("plugin.so");
  for (const std::string name : {"red", "sky", "red"}) {
    ASSERT_EQ(RunCommand({"cp", "-p", sandbox_.Path(name), path}).status, 0);
    Ask("load " + path);
    Ask("work " + name);
    Ask("unload");
  }
  const Recording recording = Finish();
  for (const Event& sample : SamplesIn(recording, "*::Churn")) {
    EXPECT_THAT(sample, AllOf(Whole(), Through({sample.thread + "::Churn", "plugin_work"})));
  }
  SamplesIn(recording, "red::Churn");
  SamplesIn(recording, "sky::Churn");
}

INSTANTIATE_TEST_SUITE_P(NativeStacks, Twins, Combine(Bool(), Bool()), [](const auto& info) {
  return std::string(std::get<0>(info.param) ? "WithBuildId" : "WithoutBuildId") +
         (std::get<1>(info.param) ? "AndFullAgent" : "");
});

TEST_F(NativeStacks, AreTakenWhileThreadsThrowBacktraceLoadAndAllocate) {
  Start({Program("stacks_workload")}, {"--cpu", "200us"});
  for (int round = Scale("TAILFIN_TEST_CONTENTION_ROUNDS", 1); round > 0; --round) {
    ASSERT_EQ(Ask("contend " + Program("libstacks_red.so")), "done");
  }
  const Recording recording = Finish();
  for (const char* function :
       {"__cxa_throw", "*backtrace", "*dlopen*", "*dl_iterate_phdr", "*malloc"}) {
    const std::vector<Event> samples = SamplesIn(recording, function);
    EXPECT_THAT(samples, Contains(Whole()).Times(Ge(samples.size() * 9 / 10))) << function;
  }
}

TEST_F(NativeStacks, OfAnEventBeginAtItsCaller) {
  Start({Program("stacks_events"), "15", "1000", "1"});
  const std::vector<Event> events = Finish().OfType("app.Query");
  ASSERT_EQ(events.size(), 1000);
  EXPECT_THAT(events, Each(Field(&Event::stack, events[0].stack)));
  EXPECT_THAT(events[0], AllOf(Whole(), Through({"events::Emit", "main"}),
                               StackThat(Contains("events::Descend").Times(15)),
                               StackThat(Not(Contains("tailfin_emit")))));
}

TEST_F(NativeStacks, HaveNamesInEveryChunkAndAfterTheProgramIsDeletedAndKilled) {
  sandbox_.MustRun({"daemon", "start", "--rotate", "20ms"});
  fs::copy(Program("stacks_workload"), sandbox_.Path("program"));
  Child child({sandbox_.Path("program")},
              sandbox_.Environment() + Words{"LD_PRELOAD=" + BuildPath("lib/libtailfin.so")});
  child.Ask("nothing");
  const std::string in_main = std::to_string(model::Now());
  fs::remove(sandbox_.Path("program"));
  for (int round = 0; round < 4; ++round) child.Ask("recurse 3");
  const std::string pid = child.pid_text();
  child.Kill();
  sandbox_.MustRun({"dump", pid, "--from", in_main, "-o", sandbox_.Path("out.tfin")});
  const Recording recording = Recording::Load(sandbox_.Path("out.tfin"));
  EXPECT_GT(recording.chunks.size(), 1);
  std::vector<Event> samples = SamplesIn(recording, "*");
  // The time of the program's start is counted when the daemon gets to it.
  EXPECT_LE(
      std::erase_if(samples, [](const Event& sample) { return sample.HasFrame("[not sampled]"); }),
      1);
  EXPECT_THAT(samples, Each(Through({"main"})));
}

}  // namespace
}  // namespace tailfin::testing
