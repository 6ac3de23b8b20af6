#include "tests/scenario/jvm/jvm_fixture.hpp"

#include <algorithm>

namespace tailfin::testing {

Words JvmTest::Java(const Words& options, const std::string& program) {
  Words command{JdkTool("java"), "-Xmx256m", "-cp", BuildPath("tests/programs.jar")};
  // Otherwise the JVM itself warns of an agent.
  if (JdkVersion() >= 21) command.emplace_back("-XX:+EnableDynamicAgentLoading");
  return command + options + Words{"programs." + program};
}

Child& JvmTest::Start(const Words& options, const Words& environment) {
  jvm_ = std::make_unique<Child>(Java(options), sandbox_.Environment() + environment);
  EXPECT_EQ(jvm_->ReadLine(), "ready");
  return *jvm_;
}

Child& JvmTest::StartWithAgent(const Words& options, const Words& daemon_options) {
  sandbox_.MustRun(Words{"daemon", "start"} + daemon_options);
  return Start(options + Words{"-agentpath:" + AgentPath() + "=cpu=4ms"});
}

Child& JvmTest::StartAndAttach(const Words& options) {
  Start(options);
  Attach();
  return *jvm_;
}

void JvmTest::Attach() { sandbox_.MustRun({"attach", jvm_->pid_text(), "--cpu", "4ms"}); }

Recording JvmTest::Dump() {
  sandbox_.MustRun({"dump", jvm_->pid_text(), "-o", DumpPath()});
  sandbox_.MustRun({"verify", DumpPath()});
  return Recording::Load(DumpPath());
}

std::string JvmTest::Convert(const std::string& extension) {
  std::string path = sandbox_.Path("dump" + extension);
  sandbox_.MustRun({"convert", DumpPath(), "-o", path});
  return path;
}

void JvmTest::ExpectQuietEnd() {
  const Outcome outcome = jvm_->Finish();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out + outcome.err, "");
}

Events Where(Events events, const std::string& field, const std::string& value) {
  std::erase_if(events, [&](const Event& event) {
    return (field == "thread" ? event.thread : event.fields.at(field)) != value;
  });
  return events;
}

Events SamplesOf(const Recording& recording, const std::string& thread) {
  Events samples = recording.OfType("jdk.ExecutionSample");
  std::erase_if(samples, [&](const Event& sample) { return !sample.thread.starts_with(thread); });
  return samples;
}

double Share(const Events& events, const std::function<bool(const Event&)>& holds) {
  if (events.empty()) return 0;
  return static_cast<double>(std::ranges::count_if(events, holds)) /
         static_cast<double>(events.size());
}

double ShareWithFrame(const Events& events, const std::string& pattern) {
  return Share(events, [&](const Event& event) { return event.HasFrame(pattern); });
}

std::string Jfr(const Words& arguments) {
  const Outcome outcome = RunCommand(Words{JdkTool("jfr")} + arguments);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return outcome.out;
}

}  // namespace tailfin::testing
