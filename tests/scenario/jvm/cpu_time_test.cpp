// A JVM's samples add up to the kernel's count, and lie where the time was used.
#include "common/process/process_clock.hpp"
#include "tests/scenario/jvm/jvm_fixture.hpp"

namespace tailfin::testing {
namespace {

using JvmCpuTime = JvmTest;

int64_t SumOfCpuTime(const Events& events) {
  int64_t total = 0;
  for (const Event& event : events) total += event.Number("cpuTime");
  return total;
}

TEST_F(JvmCpuTime, AddsUpFromTheAttachToTheDetach) {
  Start();
  jvm_->Ask("sort 200");
  const int64_t before_attach = ReadCpuTime(jvm_->pid()).value();
  Attach();
  const int64_t after_attach = ReadCpuTime(jvm_->pid()).value();
  jvm_->Ask("sort 300");
  const int64_t before_detach = ReadCpuTime(jvm_->pid()).value();
  sandbox_.MustRun({"detach", jvm_->pid_text()});
  const int64_t after_detach = ReadCpuTime(jvm_->pid()).value();
  jvm_->Ask("sort 200");

  const Recording recording = Dump();
  const int64_t sampled = SumOfCpuTime(recording.OfType("jdk.ExecutionSample"));
  EXPECT_EQ(sampled, SumOfCpuTime(recording.OfType("tailfin.CpuCount")));
  EXPECT_GE(sampled, before_detach - after_attach);
  EXPECT_LE(sampled, after_detach - before_attach);
  EXPECT_THAT(SamplesOf(recording, "tailfin"), ::testing::IsEmpty());
  ExpectQuietEnd();
}

// The JDK's recorder stops a thread with a signal to sample it.
TEST_F(JvmCpuTime, DoesNotGoToTheSignalHandlerOfJfr) {
  StartAndAttach(
      {"-Xlog:jfr+startup=off", "-XX:StartFlightRecording:jdk.ExecutionSample#period=1ms"});
  jvm_->Ask("sort 1000");
  const Events samples = SamplesOf(Dump(), "sort");
  ASSERT_GT(samples.size(), 20);
  // The handler does use some time, in the functions that it calls to wait.
  EXPECT_LT(Share(samples,
                  [](const Event& sample) { return sample.stack.at(0).starts_with("SR_handler"); }),
            0.05);
}

}  // namespace
}  // namespace tailfin::testing
