#include "tests/scenario/host/host_fixture.hpp"

namespace tailfin::testing {

double Total(const Recording& recording, const std::string& type, const std::string& field,
             const std::string& frame) {
  int64_t total = 0;
  for (const Event& event : recording.OfType(type)) {
    if (frame.empty() || event.HasFrame(frame)) total += event.Number(field);
  }
  return static_cast<double>(total);
}

double CpuMillis(const Recording& recording, const std::string& frame) {
  return Total(recording, kCpuSample, "cpuTime", frame) / 1e6;
}

std::string Notices(const Recording& recording) {
  std::string text;
  for (const Event& event : recording.OfType("tailfin.Notice"))
    text += event.fields.at("message") + '\n';
  return text;
}

double LastNumber(const std::string& text) {
  return std::stod(text.substr(text.rfind('\n', text.size() - 2) + 1));
}

Words HostTest::RunWords(const Words& settings, const Words& command) const {
  return Words{tailfin_, "run", "-o", file_} + settings + Words{"--"} + command;
}

HostTest::Result HostTest::Record(const Words& settings, const Words& command) const {
  Outcome outcome = RunCommand(RunWords(settings, command), sandbox_.Environment());
  return {std::move(outcome), Recording::Load(file_)};
}

Outcome HostTest::Attach(Child& child, const Words& settings) const {
  child.Ask("cpu");
  Outcome outcome = sandbox_.Tailfin(Words{"attach", child.pid_text()} + settings);
  EXPECT_EQ(outcome.status, 0) << outcome;
  return outcome;
}

Recording HostTest::Dump(const Child& child) const {
  sandbox_.MustRun({"dump", child.pid_text(), "-o", file_});
  return Recording::Load(file_);
}

}  // namespace tailfin::testing
