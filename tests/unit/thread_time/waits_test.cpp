#include "tools/analysis/waits.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "common/process/machine.hpp"
#include "common/process/symbols/kernel_symbols.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::analysis {
namespace {

using model::WaitReason;

// Root first. A name with a dot is a Java method, and one with a leading underscore is libc's.
Wait Judged(WaitReason reason, const testing::Words& frames) {
  CallTree tree;
  NodeId node = kRoot;
  for (const std::string& name : frames) {
    const bool is_java = name.find('.') != std::string::npos;
    node = tree.AddChild(node, tree.AddMethod({name, is_java ? Code::kJava : Code::kNative,
                                               name[0] == '_' ? "libc.so.6" : "app"}));
  }
  Wait wait{reason};
  WaitJudge(tree).Judge(node, wait);
  return wait;
}

TEST(WaitJudge, TellsWaitingForWorkFromWorkThatWaits) {
  const std::string worker = "java.util.concurrent.ThreadPoolExecutor.runWorker",
                    park = "jdk.internal.misc.Unsafe.park";
  EXPECT_TRUE(Judged(WaitReason::kCondition,
                     {worker, "java.util.concurrent.ThreadPoolExecutor.getTask", park})
                  .is_idle);
  EXPECT_TRUE(
      Judged(WaitReason::kLock, {worker, "java.util.concurrent.ThreadPoolExecutor.getTask", park})
          .is_idle);
  EXPECT_FALSE(
      Judged(WaitReason::kCondition, {worker, "app.Job.run", "app.Pool.borrow", park}).is_idle);
  EXPECT_TRUE(
      Judged(WaitReason::kCondition, {"app.Consumer.run", "app.Consumer.loop", park}).is_idle);
  EXPECT_FALSE(Judged(WaitReason::kLock, {"app.Consumer.run"}).is_idle);
  EXPECT_TRUE(Judged(WaitReason::kPoll, {"main", "a", "b", "c", "d", "_epoll_wait"}).is_idle);
  EXPECT_FALSE(Judged(WaitReason::kDisk, {"main", "_fsync"}).is_idle);
  const Wait of_row =
      Judged(WaitReason::kPoll, {"exec_simple_query", "ProcSleep", "WaitLatch", "_epoll_wait"});
  EXPECT_EQ(of_row.reason, WaitReason::kLock);
  EXPECT_FALSE(of_row.is_idle);
  EXPECT_TRUE(Judged(WaitReason::kPoll,
                     {"PostgresMain", "pq_getbyte", "pq_recvbuf", "secure_read", "_epoll_wait"})
                  .is_idle);
}

TEST(PoolOf, TakesOutTheLastNumber) {
  EXPECT_EQ(PoolOf("http-nio-8080-exec-12"), "http-nio-8080-exec-*");
  EXPECT_EQ(PoolOf("worker-3-io"), "worker-*-io");
  EXPECT_EQ(PoolOf("C2 CompilerThread0"), "C2 CompilerThread*");
  EXPECT_EQ(PoolOf("C2 CompilerThre"), "C2 CompilerThre");
  EXPECT_EQ(PoolOf("7"), "*");
  EXPECT_EQ(PoolOf(""), "");
}

TEST(KernelSymbols, NamesOnlyAddressesInFunctions) {
  const symbols::KernelSymbols kernel(
      "0000000000000000 A percpu\nffffffff81000100 t read\nffffffff810001f0 t __pfx_write\n"
      "ffffffff81000200 T write\nffffffffc0000000 t probe\t[driver]\nffffffff82000000 D table\n");
  EXPECT_EQ(kernel.NameOf(0xffffffff810001f8), "read");
  EXPECT_EQ(kernel.NameOf(0xffffffffc0000010), "probe");
  EXPECT_EQ(kernel.NameOf(0xffffffff82000010), "");
  EXPECT_EQ(kernel.NameOf(0x400000), "");
}

// A machine gives a controller to one version only, so this one is made of plain files.
TEST(Cgroups, ReadsTheTightestLimitOfVersion2) {
  const testing::Sandbox sandbox;
  std::filesystem::create_directories(sandbox.Path("pod/app"));
  for (const auto& [file, text] :
       {std::pair("pod/cpu.max", "50000 100000\n"),
        {"pod/app/cpu.max", "max 100000\n"},
        {"pod/cpu.stat", "usage_usec 1\nnr_periods 40\nnr_throttled 30\nthrottled_usec 1500\n"},
        {"pod/app/memory.current", "4096\n"},
        {"pod/app/io.pressure",
         "some avg10=0.00 avg60=0.00 avg300=0.00 total=77\nfull total=1\n"}}) {
    ReplaceFile(sandbox.Path(file), text);
  }
  const CgroupCounts counts =
      Cgroups("0::/pod/app\n",
              fmt::format("35 24 0:30 / {} rw shared:9 - cgroup2 cgroup2 rw\n", sandbox.Path(".")))
          .Read();
  EXPECT_EQ(counts.cpu_limit, 0.5);
  EXPECT_EQ(
      std::tuple(counts.periods, counts.throttled_periods, counts.throttled_time, counts.memory),
      std::tuple(40, 30, 1'500'000, 4096));
  EXPECT_EQ(counts.stalls, (Stalls{-1, -1, 77'000}));
}

}  // namespace
}  // namespace tailfin::analysis
