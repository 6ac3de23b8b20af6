// Recordings say where a process ran, and that memory ran out there.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/utsname.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "common/process/memory_watch.hpp"
#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::daemon {
namespace {

using namespace ::testing;
using namespace tailfin::testing;
namespace fs = std::filesystem;

const std::string kId = std::string(32, 'c') + std::string(32, '7');

bool Write(const std::string& path, const std::string& text) {
  return fs::exists(path) && (std::ofstream(path) << text << std::flush).good();
}

TEST(ContainerId, IsFoundAsEachRuntimeWritesIt) {
  for (const char* path :
       {"/docker/{}", "/system.slice/docker-{}.scope", "/machine.slice/libpod-{}.scope/container",
        "/kubepods.slice/kubepods-pod0a1b_2c.slice/cri-containerd-{}.scope",
        "/kubepods/burstable/pod0a1b-2c/crio-{}", "/k8s.slice:cri-containerd:{}"}) {
    EXPECT_EQ(FindContainerId("2:cpu:/\n0::" + fmt::format(fmt::runtime(path), kId) + '\n'), kId);
  }
  EXPECT_EQ(FindContainerId("0::/lxc.payload.web/system.slice\n"), "web");
  EXPECT_EQ(FindContainerId("0::/machine.slice/libpod-conmon-" + kId + ".scope\n"), "");
  EXPECT_EQ(FindContainerId("0::/user.slice/user-1000.slice/session-2.scope\n"), "");
}

// A machine gives memory to one version only, so this one is made of plain files.
TEST(MemoryWatch, ReadsVersion2AlsoOnceTheGroupIsRemoved) {
  const Sandbox sandbox;
  fs::create_directories(sandbox.Path("pod/app"));
  const auto set_kills = [&](const std::string& group, int kills) {
    ReplaceFile(sandbox.Path(group + "/memory.events"),
                fmt::format("max 9\noom 9\noom_kill {}\noom_group_kill 0\n", kills));
  };
  set_kills("pod", 5);
  set_kills("pod/app", 2);
  ReplaceFile(sandbox.Path("pod/memory.max"), "1048576\n");
  ReplaceFile(sandbox.Path("pod/app/memory.max"), "max\n");
  MemoryWatch watch;
  watch.Look(
      getpid(), "0::/outer/pod/app\n",
      fmt::format("35 24 0:30 /outer {} rw shared:9 - cgroup2 cgroup2 rw\n", sandbox.Path(".")));
  EXPECT_EQ(watch.limit(), 1 << 20);
  set_kills("pod", 6);
  EXPECT_FALSE(watch.HasRunOut()) << "that was a neighbour";
  set_kills("pod/app", 3);
  EXPECT_TRUE(watch.HasRunOut());
  fs::remove_all(sandbox.Path("pod/app"));
  EXPECT_TRUE(watch.HasRunOut());
  set_kills("pod", 5);
  EXPECT_FALSE(watch.HasRunOut());
}

// A group below our own, named as Docker would.
class InACgroup : public Test {
 protected:
  void SetUp() override {
    const auto own = MemoryCgroup::Find(ReadCgroups(getpid()),
                                        ReadWholeFile("/proc/self/mountinfo").value_or(""));
    const std::string folder =
        own ? fmt::format("{}/test{}-{}.scope", own->folder(), getpid(), kId) : "";
    std::error_code denied;
    if (!fs::create_directory(folder, denied)) GTEST_SKIP() << "this user cannot make a cgroup";
    folder_ = folder;
    const std::string limit = std::to_string(kLimit);
    if (!Write(folder_ + "/memory.max", limit) &&
        !Write(folder_ + "/memory.limit_in_bytes", limit)) {
      GTEST_SKIP() << "a new cgroup has no memory controller here";
    }
    Write(folder_ + "/memory.swap.max", "0");
    Write(folder_ + "/memory.swappiness", "0");
  }

  void TearDown() override {
    if (!folder_.empty())
      WaitUntil("the group is empty", [&] { return rmdir(folder_.c_str()) == 0; });
  }

  // Gives the summary, in JSON and then as text.
  std::string RecordUntilKilled(const std::function<void(Child&)>& end) {
    const std::string grow = "echo ready; read; text=x; for _ in {1..28}; do text+=$text; done";
    Child child({"sh", "-ec", R"(echo $$ > "$0"; exec env LD_PRELOAD="$1" bash -c "$2")",
                 folder_ + "/cgroup.procs", BuildPath("lib/libtailfin.so"), grow},
                sandbox_.Environment());
    EXPECT_EQ(child.ReadLine(), "ready");
    sandbox_.MustRun({"set", child.pid_text(), "--cpu", "20ms"});
    end(child);
    EXPECT_EQ(child.Finish().status, 128 + SIGKILL);
    sandbox_.MustRun({"dump", child.pid_text(), "-o", dump_});
    return sandbox_.MustRun({"summary", dump_, "--json"}) + sandbox_.MustRun({"summary", dump_});
  }

  static constexpr int64_t kLimit = 32 << 20;
  Sandbox sandbox_;
  const std::string dump_ = sandbox_.Path("dump.tfin");
  std::string folder_;
};

TEST_F(InACgroup, ARecordingNamesTheContainerAndTheOutOfMemoryKiller) {
  sandbox_.MustRun({"daemon", "start"});
  utsname system{};
  uname(&system);
  const std::string place = fmt::format(R"("host":"{}","container":"{}")", system.nodename, kId);
  EXPECT_THAT(RecordUntilKilled([](Child& child) { child.WriteLine(""); }),
              AllOf(HasSubstr(place), HasSubstr(R"(,"outOfMemory":true,)"),
                    HasSubstr("in container " + kId + ", ended by the out-of-memory killer")));
  const Event kill = Recording::Load(dump_).OfType("tailfin.OutOfMemoryKill").at(0);
  EXPECT_EQ(kill.Number("limit"), kLimit);
  EXPECT_THAT(folder_, EndsWith(kill.fields.at("cgroup")));
  sandbox_.MustRun({"convert", dump_, "-o", sandbox_.Path("dump.jfr")});
  EXPECT_THAT(sandbox_.MustRun({"summary", sandbox_.Path("dump.jfr"), "--json"}), HasSubstr(place));

  EXPECT_THAT(RecordUntilKilled([](Child& child) { child.Signal(SIGKILL); }),
              AllOf(HasSubstr(place), HasSubstr(R"(,"signal":"SIGKILL",)"),
                    Not(HasSubstr("out-of-memory"))));
}

}  // namespace
}  // namespace tailfin::daemon
