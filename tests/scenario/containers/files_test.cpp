// A process gets from the daemon only what it could have read itself.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <filesystem>

#include "common/process/symbols/module_store.hpp"
#include "tests/scenario/containers/users.hpp"
#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::symbols {
namespace {

using namespace ::testing;
using namespace tailfin::testing;
namespace fs = std::filesystem;

class FilesOfATarget : public Test {
 protected:
  FilesOfATarget() {
    fs::permissions(shared_.Path(""), fs::perms(0755));
    fs::copy(BuildPath("tests/stacks/libstacks_red.so"), plugin_);
    fs::permissions(plugin_, fs::perms(0755));
  }

  std::string Put(const std::string& name, uid_t user, gid_t group, mode_t mode) const {
    std::string path = shared_.Path(name);
    ReplaceFile(path, "text");
    Give(path, user, group, mode);
    return path;
  }

  static void Give(const std::string& path, uid_t user, gid_t group, mode_t mode) {
    EXPECT_EQ(chown(path.c_str(), user, group), 0);
    EXPECT_EQ(chmod(path.c_str(), mode), 0);
  }

  static void MustRun(const Words& command) {
    const Outcome outcome = RunCommand(command);
    ASSERT_EQ(outcome.status, 0) << outcome;
  }

  void SplitDebugFile() const {
    MustRun({"objcopy", "--only-keep-debug", plugin_, debug_file_});
    MustRun({"objcopy", "--strip-all", "--add-gnu-debuglink=" + debug_file_, plugin_});
  }

  // Returns once the launcher has made way for the process.
  pid_t Start(const Words& launcher) {
    Child& child = *children_.emplace_back(std::make_unique<Child>(launcher + Words{"cat"}));
    EXPECT_EQ(child.Ask("there"), "there");
    return child.pid();
  }

  // The names of all of its code, also inlined.
  std::string NamesOfPlugin(const TargetFiles& files) {
    const auto module = store_.OpenNamed(files, plugin_, "");
    if (!module) return "none";
    std::string names;
    const GElf_Shdr text = module->file().FindSection(".text").value();
    for (uint64_t at = text.sh_addr; at < text.sh_addr + text.sh_size; ++at) {
      for (const SourceFrame& frame : module->Resolve(at)) names += frame.function + ' ';
    }
    return names;
  }

  Sandbox shared_;
  const std::string plugin_ = shared_.Path("plugin.so");
  const std::string debug_file_ = shared_.Path("plugin.debug");
  ModuleStore store_;
  std::vector<std::unique_ptr<Child>> children_;
};

class FilesOfUsers : public FilesOfATarget {
 protected:
  void SetUp() override {
    if (!CanChangeUser()) GTEST_SKIP() << "only root can run a process as another user";
  }
};

TEST_F(FilesOfUsers, OpenByItsUserGroupsAndCapabilities) {
  const TargetFiles alice(Start(As(kAlice, fmt::format("--groups={}", kTeam))));
  const TargetFiles bob(Start(As(kBob)));
  const TargetFiles root(Start({"setpriv", "--bounding-set=-all", "--inh-caps=-all"}));
  const std::string hers = Put("hers", kAlice, kAlice, 0600);
  const std::string teams = Put("teams", 0, kTeam, 0640);
  const std::string roots = Put("roots", 0, 0, 0660);
  const auto readers = [&](const std::string& path) {
    return std::tuple(bool(alice.OpenFile(path)), bool(bob.OpenFile(path)),
                      bool(root.OpenFile(path)));
  };
  EXPECT_THAT(readers(hers), FieldsAre(true, false, false));
  EXPECT_TRUE(TargetFiles(Start({})).OpenFile(hers)) << "root, with its capabilities";
  EXPECT_THAT(readers(teams), FieldsAre(true, false, true));
  EXPECT_THAT(readers(roots), FieldsAre(false, false, true));

  fs::create_directory(shared_.Path("closed"));
  fs::permissions(shared_.Path("closed"), fs::perms(0700));
  EXPECT_THAT(readers(Put("closed/open", 0, 0, 0644)), FieldsAre(false, false, true));
  EXPECT_EQ(ReadWholeFile(hers), "text") << "this thread has its own rights back";
}

TEST_F(FilesOfUsers, AreHeldToTheOwnerOfTheStream) {
  // As if Alice's process had run a set-id program, or root had got its pid.
  const TargetFiles files(Start({}), kAlice);
  EXPECT_FALSE(files.OpenFile(Put("roots", 0, 0, 0660)));
  EXPECT_TRUE(files.OpenFile(Put("hers", kAlice, kAlice, 0600)));
  EXPECT_THAT(ReadMappings(files), IsEmpty());
  EXPECT_THAT(ReadMappings(TargetFiles(Start(As(kAlice)), kAlice)), Not(IsEmpty()));
}

TEST_F(FilesOfUsers, GiveNamesOnlyToThoseWhoCanReadThem) {
  SplitDebugFile();
  Give(debug_file_, kAlice, kAlice, 0600);
  const TargetFiles alice(Start(As(kAlice)), kAlice);
  const TargetFiles bob(Start(As(kBob)), kBob);
  // Neither what Bob lacks nor what Alice has is remembered for the other.
  const auto has_only_exports = AllOf(HasSubstr("plugin_work"), Not(HasSubstr("red::Churn")));
  EXPECT_THAT(NamesOfPlugin(bob), has_only_exports);
  EXPECT_THAT(NamesOfPlugin(alice), HasSubstr("red::Churn"));
  EXPECT_THAT(NamesOfPlugin(bob), has_only_exports);
  Give(plugin_, kAlice, kAlice, 0700);
  EXPECT_EQ(NamesOfPlugin(bob), "none");
}

TEST_F(FilesOfUsers, AreAllThatRootsDaemonNamesFramesFrom) {
  SplitDebugFile();
  Give(debug_file_, kAlice, kAlice, 0600);
  fs::copy(BuildPath("tests/stacks/stacks_workload"), shared_.Path("workload"));
  fs::permissions(shared_.Path("workload"), fs::perms(0755));
  const Sandbox daemon;
  for (const uid_t user : {kAlice, kBob}) {
    Child child(As(user) + Words{shared_.Path("workload")});
    child.Ask("load " + plugin_);
    daemon.MustRun({"attach", child.pid_text(), "--cpu", "4ms"});
    child.Ask("work plugin");
    daemon.MustRun({"dump", child.pid_text(), "-o", daemon.Path("dump.tfin")});
    const std::string frame = user == kAlice ? "red::Churn" : "plugin.so+0x";
    EXPECT_THAT(Recording::Load(daemon.Path("dump.tfin")).OfType("jdk.ExecutionSample"),
                Contains(Field(&Event::stack, Contains(StartsWith(frame)))));
    EXPECT_EQ(daemon.Tailfin({"set", child.pid_text(), "--trace", "red::Churn"}).status == 0,
              user == kAlice);
  }
}

TEST_F(FilesOfATarget, EndAtItsRoot) {
  fs::create_directory(shared_.Path("root"));
  ReplaceFile(shared_.Path("root/inside"), "text");
  fs::create_symlink(plugin_, shared_.Path("root/absolute"));
  fs::create_symlink("../plugin.so", shared_.Path("root/relative"));
  fs::create_symlink("/inside", shared_.Path("root/own"));
  const TargetFiles files = TargetFiles::Under(shared_.Path("root"));
  EXPECT_TRUE(files.OpenFile("/own"));
  for (const char* path : {"/absolute", "/relative", "/../plugin.so"}) {
    EXPECT_FALSE(files.OpenFile(path)) << path;
  }
}

TEST_F(FilesOfATarget, AreNeverOurOwnInProcNorADevice) {
  const TargetFiles files(Start({}));
  for (const char* path : {"/proc/self/environ", "/proc/self/exe", "/dev/zero"}) {
    EXPECT_FALSE(files.OpenFile(path)) << path;
  }
}

TEST_F(FilesOfATarget, HaveTheSharedPartOfDebugDataButAwaitNoPipe) {
  const std::string common = shared_.Path("common.debug");
  fs::copy(plugin_, shared_.Path("twin.so"));
  MustRun({"dwz", "-m", common, "-M", "common.debug", plugin_, shared_.Path("twin.so")});
  const TargetFiles files(Start({}));
  EXPECT_THAT(NamesOfPlugin(files), HasSubstr("Mix"));

  fs::remove(common);
  ASSERT_EQ(mkfifo(common.c_str(), 0600), 0);
  fs::rename(shared_.Path("twin.so"), plugin_);
  EXPECT_THAT(NamesOfPlugin(files), AllOf(HasSubstr("red::Churn"), Not(HasSubstr("Mix"))));
}

}  // namespace
}  // namespace tailfin::symbols
