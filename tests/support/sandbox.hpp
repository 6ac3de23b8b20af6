#pragma once

#include <string>

#include "tests/support/process.hpp"

namespace tailfin::testing {

std::string BuildPath(const std::string& relative);
std::string SourcePath(const std::string& relative);

// A tool of the JDK under test: the one in TAILFIN_TEST_JDK, or else Debian's 17.
std::string JdkTool(const std::string& name);
int JdkVersion();

// The value of an environment variable that scales a test up, or `usual`.
int Scale(const char* variable, int usual);

// A temporary folder with a TAILFIN_HOME of its own. At the end of the scope its daemon is stopped
// and the folder removed.
class Sandbox {
 public:
  Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  std::string Path(const std::string& name) const { return root_ + '/' + name; }
  Words Environment() const { return {"TAILFIN_HOME=" + Path("home")}; }

  Outcome Tailfin(const Words& arguments) const;
  // Gives the standard output; throws unless the status is 0.
  std::string MustRun(const Words& arguments) const;

 private:
  std::string root_;
};

}  // namespace tailfin::testing
