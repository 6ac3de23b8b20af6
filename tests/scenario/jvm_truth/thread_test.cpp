// Samples, allocations and waits are put down to the right thread and method, and every dump says
// which JVM it is of. See Named.java.

#include <sstream>

#include "tests/scenario/jvm/jvm_fixture.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

constexpr const char* kLockWait = "jdk.JavaMonitorEnter";
constexpr const char* kAllocation = "jdk.ObjectAllocationSample";

Events InMethod(Events events, const std::string& method) {
  std::erase_if(events,
                [&](const Event& event) { return !event.HasFrame("programs.Named." + method); });
  return events;
}

double WeightOf(const Events& samples) {
  double bytes = 0;
  for (const Event& sample : samples) bytes += static_cast<double>(sample.Number("weight"));
  return bytes;
}

auto AreAllOf(const std::string& thread) {
  return AllOf(Not(IsEmpty()), Each(Field(&Event::thread, thread)));
}

int64_t PrivateKibibytesOf(const std::string& pid) {
  const std::string status = ReadWholeFile("/proc/" + pid + "/status").value();
  return std::stoll(status.substr(status.find("RssAnon:") + strlen("RssAnon:")));
}

class JvmThreads : public JvmTest {
 protected:
  void StartNamed(const Words& options = {}) {
    jvm_ = std::make_unique<Child>(
        Java(Words{"-Djava.io.tmpdir=" + sandbox_.Path("")} + options, "Named"),
        sandbox_.Environment());
    ASSERT_EQ(jvm_->ReadLine(), "ready");
  }
  void Tell(const std::string& verb, const Words& options = {}) {
    sandbox_.MustRun(Words{verb, jvm_->pid_text()} + options);
  }
  static Words Using(const std::string& collector) { return {"-XX:+Use" + collector + "GC"}; }
};

class JvmThreadNames : public JvmThreads, public WithParamInterface<const char*> {
 protected:
  void SetUp() override {
    if (JdkVersion() < 17 && GetParam() != std::string("G1")) GTEST_SKIP() << "the JVM is too old";
  }
};

TEST_P(JvmThreadNames, AreTheCurrentOnes) {
  StartNamed(Using(GetParam()));
  Tell("attach", {"--cpu", "1ms", "--lock", "0ms"});
  jvm_->Ask("rename");
  const Events samples = Dump().OfType("jdk.ExecutionSample");
  EXPECT_THAT(InMethod(samples, "underFirstName"), AreAllOf("pool-1"));
  EXPECT_THAT(InMethod(samples, "underOwnName"), AreAllOf("indexer of the ärchive"));
  EXPECT_THAT(InMethod(samples, "underGivenName"), AreAllOf("indexer of the 文库"));
  ExpectQuietEnd();
}

TEST_P(JvmThreadNames, OfVirtualThreadsAreTheirOwn) {
  if (JdkVersion() < 21) GTEST_SKIP() << "there are no virtual threads";
  StartNamed(Using(GetParam()));
  Tell("attach", {"--cpu", "1ms", "--alloc", "64k", "--lock", "10ms", "--threads", "request-*"});
  const uint64_t id = std::stoull(jvm_->Ask("virtual"));
  const Recording recording = Dump();
  EXPECT_THAT(InMethod(recording.OfType("jdk.ExecutionSample"), "compute"), AreAllOf("request-7"));
  EXPECT_THAT(recording.OfType(kAllocation), AreAllOf("request-7"));
  const Events waits = InMethod(recording.OfType(kLockWait), "serve");
  EXPECT_THAT(waits, AreAllOf("request-7"));
  EXPECT_THAT(Where(waits, "monitorClass", "programs.Named$Account"), SizeIs(1));
  EXPECT_THAT(Where(waits, "monitorClass", "java.util.concurrent.locks.ReentrantLock$NonfairSync"),
              SizeIs(1));
  for (const model::Chunk& chunk : recording.chunks) {
    for (model::Id index = 1; index <= chunk.constants.threads.count(); ++index) {
      const model::Thread& thread = chunk.constants.threads[index];
      EXPECT_EQ(thread.java_name == "request-7", thread.is_virtual && thread.java_id == id);
    }
  }
  ExpectQuietEnd();
}

INSTANTIATE_TEST_SUITE_P(, JvmThreadNames, Values("G1", "Z", "Shenandoah"));

TEST_F(JvmThreads, AreSelectedByTheirCurrentNames) {
  StartNamed();
  Tell("attach", {"--cpu", "1ms", "--threads", "*rchive"});
  jvm_->Ask("rename");
  const Events samples = Dump().OfType("jdk.ExecutionSample");
  EXPECT_THAT(InMethod(samples, "underFirstName"), IsEmpty());
  EXPECT_THAT(InMethod(samples, "underOwnName"), Not(IsEmpty()));
}

TEST_F(JvmThreads, AMillionVirtualOnesTakeNoMemory) {
  if (JdkVersion() < 21) GTEST_SKIP() << "there are no virtual threads";
  StartNamed(
      {"-Xms32m", "-Xmx32m", "-XX:+AlwaysPreTouch", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"});
  Tell("attach", {"--cpu", "1ms", "--alloc", "64k"});
  jvm_->Ask("crowd");  // The daemon reads the names of all code that this runs.
  Dump();
  const std::string status = sandbox_.MustRun({"daemon", "status", "--json"});
  const std::string daemon =
      std::to_string(std::stoi(status.substr(status.find(':', status.find("\"pid\"")) + 1)));
  const int64_t jvm_before = PrivateKibibytesOf(jvm_->pid_text());
  const int64_t daemon_before = PrivateKibibytesOf(daemon);
  jvm_->Ask("crowd");
  Dump();
  // Eight bytes for each thread would be more.
  EXPECT_LT(PrivateKibibytesOf(jvm_->pid_text()) - jvm_before, 7000);
  EXPECT_LT(PrivateKibibytesOf(daemon) - daemon_before, 7000);
}

// A kind has 3,000 samples, so 10% is over five standard deviations. The short threads have 2,000.
TEST_F(JvmThreads, AllocateWhatTheirSamplesWeigh) {
  StartNamed({"-XX:+UseSerialGC", "-Xms256m", "-Xmn32m"});
  Tell("attach", {"--cpu", "off", "--alloc", "512k"});
  double large = 0, small = 0;
  std::istringstream(jvm_->Ask("mix")) >> large >> small;
  Tell("set", {"--alloc", "64k"});
  const double brief = std::stod(jvm_->Ask("short"));
  const Events samples = Dump().OfType(kAllocation);
  EXPECT_NEAR(WeightOf(InMethod(samples, "largeArray")) / large, 1, 0.1);
  EXPECT_NEAR(WeightOf(InMethod(samples, "smallArrays")) / small, 1, 0.1);
  EXPECT_NEAR(WeightOf(InMethod(samples, "briefWork")) / brief, 1, 0.15);
}

TEST_F(JvmThreads, WaitOnceForALockThatTheyLoseOften) {
  StartNamed();
  Tell("attach", {"--cpu", "off", "--lock", "60ms"});
  const double waited = std::stod(jvm_->Ask("retries"));
  double recorded = 0;
  for (const Event& wait : Where(Dump().OfType(kLockWait), "thread", "loser")) {
    recorded += static_cast<double>(wait.duration);
  }
  EXPECT_THAT(recorded, AllOf(Ge(70.0 * model::kMillisecond), Le(waited * 1.001)));
}

TEST_F(JvmThreads, LoseNothingAndCountNothingTwiceBesideJfr) {
  if (JdkVersion() < 17) GTEST_SKIP() << "--jdk-events needs JDK 17";
  StartNamed({"-XX:+UseSerialGC", "-Xms256m", "-Xmn16m"});
  jvm_->Ask("early");
  Tell("attach", {"--cpu", "off", "--jdk-events", "--lock", "10ms"});
  const double later = std::stod(jvm_->Ask("later"));
  jvm_->Ask("owners");
  jvm_->Ask("parks");
  Tell("set", {"--jdk-events", "off"});
  const Recording recording = Dump();

  // The last sample may not have come yet, and the first has the rest of a buffer from before.
  EXPECT_THAT(WeightOf(InMethod(recording.OfType(kAllocation), "later")) / later,
              AllOf(Gt(0.5), Lt(1.2)));
  EXPECT_THAT(Where(recording.events, "thread", "tailfin-worker"),
              Each(Field(&Event::stack, IsEmpty())));

  Events waits = Where(recording.OfType(kLockWait), "monitorClass", "programs.Named$Account");
  ASSERT_THAT(waits, SizeIs(2));
  std::ranges::sort(waits, {}, [](const Event& wait) { return wait.start + wait.duration; });
  EXPECT_EQ(waits[0].fields.at("previousOwner"), "holder");
  EXPECT_EQ(waits[1].fields.at("previousOwner"), waits[0].thread);

  const Events parks = recording.OfType("jdk.ThreadPark");
  for (const char* blocker :
       {"java.util.concurrent.locks.AbstractQueuedSynchronizer$ConditionObject",
        "java.util.concurrent.CountDownLatch$Sync"}) {
    EXPECT_THAT(Where(InMethod(parks, "parks"), "parkedClass", blocker), SizeIs(1));
  }
  for (const char* thread : {"locker", "visitor"}) {
    EXPECT_THAT(Where(recording.OfType(kLockWait), "thread", thread), SizeIs(1));
    EXPECT_THAT(Where(parks, "thread", thread), IsEmpty());
  }
}

TEST_F(JvmThreads, AreOfAJvmThatEveryDumpNames) {
  const model::Nanos launched = model::Now();
  StartNamed({"-XX:MaxInlineLevel=7"});
  const model::Nanos ready = model::Now();
  Tell("attach");
  jvm_->Ask("parks");
  const model::Nanos said = Dump().OfType("jdk.BooleanFlag").at(0).start;
  WaitUntil("the window has passed them",
            [&] { return model::Now() > said + 100 * model::kMillisecond; });
  Tell("dump", {"--last", "50ms", "-o", DumpPath()});
  sandbox_.MustRun({"verify", DumpPath()});
  const Recording recording = Recording::Load(DumpPath());
  const Events information = recording.OfType("jdk.JVMInformation");
  ASSERT_THAT(information, SizeIs(1));
  EXPECT_GT(information[0].start, said);
  EXPECT_EQ(information[0].Number("pid"), jvm_->pid());
  EXPECT_THAT(information[0].Number("jvmStartTime"), AllOf(Ge(launched), Le(ready)));
  EXPECT_THAT(Where(recording.OfType("jdk.LongFlag"), "name", "MaxInlineLevel"), SizeIs(1));
}

}  // namespace
}  // namespace tailfin::testing
