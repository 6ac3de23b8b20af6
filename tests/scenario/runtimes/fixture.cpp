#include "tests/scenario/runtimes/fixture.hpp"

#include <fstream>

#include "common/settings/pattern.hpp"

namespace tailfin::testing {

bool HasInOrder(const Event& event, const Words& patterns) {
  auto pattern = patterns.begin();
  for (const std::string& frame : event.stack) {
    if (pattern != patterns.end() && settings::MatchesGlob(*pattern, frame)) ++pattern;
  }
  return pattern == patterns.end();
}

double ShareOf(const Samples& samples, const std::function<bool(const Event&)>& holds) {
  double part = 0, all = 0;
  for (const Event& sample : samples) {
    const auto weight =
        static_cast<double>(sample.fields.contains("cpuTime") ? sample.Number("cpuTime") : 1);
    all += weight;
    if (holds(sample)) part += weight;
  }
  return all > 0 ? part / all : 0;
}

double ShareWith(const Samples& samples, const Words& patterns) {
  return ShareOf(samples, [&](const Event& sample) { return HasInOrder(sample, patterns); });
}

int LineOf(const Event& event, const std::string& frame) {
  return event.lines.at(std::ranges::find(event.stack, frame) - event.stack.begin());
}

std::string RuntimeTest::Write(const std::string& name, const std::string& text) const {
  std::ofstream(Path(name)) << text;
  return Path(name);
}

void RuntimeTest::Build(const std::string& command) const {
  const Outcome outcome = RunCommand({"sh", "-ec", "cd \"$0\"; " + command, Path("")});
  if (outcome.status != 0) throw std::runtime_error(command + ": " + outcome.out + outcome.err);
}

Recording RuntimeTest::Record(const Words& options, const Words& command) {
  run_ = Tailfin(Words{"run", "-o", file_} + options + Words{"--"} + command);
  EXPECT_EQ(run_.status, 0) << run_;
  return Recording::Load(file_);
}

Recording RuntimeTest::Dump(const Child& child) const {
  MustRun({"dump", child.pid_text(), "-o", file_});
  return Recording::Load(file_);
}

}  // namespace tailfin::testing
