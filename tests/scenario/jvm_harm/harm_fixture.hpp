#pragma once

#include <filesystem>

#include "tests/scenario/jvm/jvm_fixture.hpp"

namespace tailfin::testing {

// Runs the programs of tests/programs/jvm_harm, from a copy of their jar.
class JvmHarmTest : public JvmTest {
 protected:
  void SetUp() override {
    if (JdkVersion() < 11) GTEST_SKIP() << "the programs need JDK 11";
    std::filesystem::copy_file(BuildPath("tests/harm.jar"), Jar());
  }

  std::string Jar() const { return sandbox_.Path("harm.jar"); }

  Words Program(const Words& options, const std::string& name) const {
    Words command{JdkTool("java"), "-Xmx64m", "-cp", Jar()};
    // Otherwise the JVM itself warns of an agent.
    if (JdkVersion() >= 21) command.emplace_back("-XX:+EnableDynamicAgentLoading");
    return command + options + Words{"harm." + name};
  }

  // Leaves the recording in DumpPath(). The outcome has none of the lines that `run` adds.
  Outcome Record(const Words& settings, const Words& command) {
    std::filesystem::remove(DumpPath());
    const std::string errors = sandbox_.Path("errors");
    Outcome outcome =
        sandbox_.Tailfin(Words{"run", "-o", DumpPath()} + settings +
                         Words{"--", "sh", "-c", R"(exec "$@" 2>"$0")", errors} + command);
    outcome.err = ReadWholeFile(errors).value();
    return outcome;
  }

  void Launch(const Words& command) {
    jvm_ = std::make_unique<Child>(command, sandbox_.Environment());
  }

  // Gives what the command has printed for the user.
  std::string Tell(const std::string& verb, const Words& settings = {}) {
    const Outcome outcome = sandbox_.Tailfin(Words{verb, jvm_->pid_text()} + settings);
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.out + outcome.err;
  }

  static Words Values(const Recording& recording, const std::string& type,
                      const std::string& field) {
    Words values;
    for (const Event& event : recording.OfType(type)) values.push_back(event.fields.at(field));
    return values;
  }

  static Words Notices(const Recording& recording) {
    return Values(recording, "tailfin.Notice", "message");
  }

  static void ExpectSame(const Outcome& recorded, const Outcome& plain) {
    EXPECT_EQ(recorded.status, plain.status);
    EXPECT_EQ(recorded.out, plain.out);
    EXPECT_EQ(recorded.err, plain.err);
  }
};

}  // namespace tailfin::testing
