#include "tests/support/sandbox.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>

#include "common/base/error.hpp"

namespace tailfin::testing {

std::string BuildPath(const std::string& relative) { return TAILFIN_BUILD_DIR "/" + relative; }
std::string SourcePath(const std::string& relative) { return TAILFIN_SOURCE_DIR "/" + relative; }

std::string JdkTool(const std::string& name) {
  const char* chosen = getenv("TAILFIN_TEST_JDK");
  return fmt::format("{}/bin/{}", chosen != nullptr ? chosen : TAILFIN_TEST_JDK, name);
}

int JdkVersion() {
  static const int version = [] {
    const std::string banner = RunCommand({JdkTool("java"), "-version"}).err;
    const std::string number = banner.substr(banner.find('"') + 1);
    return std::stoi(number.starts_with("1.") ? number.substr(2) : number);
  }();
  return version;
}

int Scale(const char* variable, int usual) {
  const char* chosen = getenv(variable);
  return chosen != nullptr ? std::stoi(chosen) : usual;
}

Sandbox::Sandbox() : root_(std::filesystem::temp_directory_path() / "tailfin-test-XXXXXX") {
  if (mkdtemp(root_.data()) == nullptr) throw SystemError("cannot make " + root_, errno);
}

Sandbox::~Sandbox() {
  std::error_code ignored;
  try {
    if (std::filesystem::exists(Path("home"))) Tailfin({"daemon", "stop"});
  } catch (const std::exception& error) {
    fmt::print(stderr, "cannot stop the daemon in {}: {}\n", root_, error.what());
  }
  std::filesystem::remove_all(root_, ignored);
}

Outcome Sandbox::Tailfin(const Words& arguments) const {
  return RunCommand(Words{BuildPath("bin/tailfin")} + arguments, Environment());
}

std::string Sandbox::MustRun(const Words& arguments) const {
  Outcome outcome = Tailfin(arguments);
  if (outcome.status != 0) {
    throw Error(fmt::format("`tailfin {}` gave status {}: {}{}", fmt::join(arguments, " "),
                            outcome.status, outcome.out, outcome.err));
  }
  return std::move(outcome.out);
}

}  // namespace tailfin::testing
