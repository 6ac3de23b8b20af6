#pragma once

#include <gmock/gmock.h>

#include <memory>

#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {

using Events = std::vector<Event>;

// Starts real JVMs, and records them through a daemon of its own.
class JvmTest : public ::testing::Test {
 protected:
  static Words Java(const Words& options, const std::string& program = "Target");
  static std::string AgentPath() { return BuildPath("lib/libtailfin.so"); }

  // Each returns once the program is ready. See Target.java for its commands.
  Child& Start(const Words& options = {}, const Words& environment = {});
  Child& StartWithAgent(const Words& options = {}, const Words& daemon_options = {});
  Child& StartAndAttach(const Words& options = {});

  void Attach();
  // Everything so far, checked by `tailfin verify`. The file is DumpPath().
  Recording Dump();
  std::string DumpPath() const { return sandbox_.Path("dump.tfin"); }
  // Gives the path of the last dump in another format.
  std::string Convert(const std::string& extension);
  // The JVM must end by itself, and must have printed nothing that was not asked for.
  void ExpectQuietEnd();

  Sandbox sandbox_;
  std::unique_ptr<Child> jvm_;
};

// Those whose field has the value. The field "thread" is the event's own thread.
Events Where(Events events, const std::string& field, const std::string& value);
Events SamplesOf(const Recording& recording, const std::string& thread);
// The share of `events` for which `holds` is true.
double Share(const Events& events, const std::function<bool(const Event&)>& holds);
double ShareWithFrame(const Events& events, const std::string& pattern);

// The standard output of the JDK's `jfr`, which must succeed.
std::string Jfr(const Words& arguments);

}  // namespace tailfin::testing
