// Programs in other languages, and odd native ones. Each test writes and builds its own.
#pragma once

#include <gmock/gmock.h>

#include <functional>

#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {

using Samples = std::vector<Event>;

// Whether the stack has frames that fit these patterns, from the leaf on, with any others between.
bool HasInOrder(const Event& event, const Words& patterns);
double ShareOf(const Samples& samples, const std::function<bool(const Event&)>& holds);
double ShareWith(const Samples& samples, const Words& patterns);
int LineOf(const Event& event, const std::string& frame);

class RuntimeTest : public ::testing::Test, public Sandbox {
 protected:
  // Gives its path.
  std::string Write(const std::string& name, const std::string& text) const;
  // A shell's command, in the sandbox's folder.
  void Build(const std::string& command) const;
  // Runs it to its end. The file is `file_`.
  Recording Record(const Words& options, const Words& command);
  Recording Dump(const Child& child) const;

  const std::string file_ = Path("run.tfin");
  Outcome run_;
};

}  // namespace tailfin::testing
