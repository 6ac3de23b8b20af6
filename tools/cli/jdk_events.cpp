#include "tools/cli/jdk_events.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "common/base/error.hpp"
#include "common/base/text.hpp"
#include "common/settings/settings.hpp"
#include "format/wire/jdk_events.hpp"
#include "tools/attach/hotspot.hpp"

namespace tailfin::cli {
namespace {

using control::Configure;

void StopJfr(pid_t pid) {
  attach::RunJvmCommand(pid, fmt::format("JFR.stop {}", wire::kJfrRecordingName));
}

void StartJfr(pid_t pid, const std::string& configuration) {
  const std::string reply =
      attach::RunJvmCommand(pid, "JFR.start " + wire::JfrStartArguments(configuration, false));
  if (reply.find("Started recording") != std::string::npos) return;
  throw Error(
      fmt::format("--jdk-events {} does not start in process {}: {}; it needs JDK 17 or later",
                  configuration, pid, Printable(Trim(reply))));
}

}  // namespace

void ConfigureWithJfr(DaemonClient& daemon, pid_t pid, Configure::Action action,
                      const std::string& options) {
  control::Stream known;
  const control::Reply list = daemon.List(pid);
  for (const control::Stream& stream : list.streams()) {
    if (stream.pid() == static_cast<uint32_t>(pid)) known = stream;
  }
  const bool is_outside = known.is_outside() && known.state() != control::Stream::EXITED;
  const bool is_detached = known.state() == control::Stream::DETACHED;
  settings::Settings settings;
  if (is_outside) settings::ApplyOptions(known.settings(), settings);
  const std::string running = is_detached ? "" : settings.jdk_events;
  settings::ApplyOptions(options, settings);
  const std::string wanted = action == Configure::DETACH ? "" : settings.jdk_events;
  const bool applies = action == Configure::OBSERVE || (is_outside && !is_detached);
  if (!applies || wanted == running || !attach::IsJvm(pid)) {
    return daemon.Configure(pid, action, options);
  }

  // The daemon reads from before the recording starts until after it stops. One that a daemon has
  // left behind ends here too.
  StopJfr(pid);
  daemon.Configure(pid, action, options);
  try {
    if (!wanted.empty()) StartJfr(pid, wanted);
  } catch (const Error&) {
    daemon.Configure(pid, Configure::SET, "--jdk-events off");
    if (action == Configure::OBSERVE) daemon.Configure(pid, Configure::DETACH);
    throw;
  }
}

std::string ResolveJfcPath(const std::string& value) {
  const std::string_view path = Trim(value);
  if (!Lowercase(path).ends_with(".jfc")) return value;
  // The JVM also knows the files of its own JDK by name, and a container has paths of its own.
  std::error_code error;
  return std::filesystem::exists(path, error) ? std::filesystem::absolute(path).string() : value;
}

}  // namespace tailfin::cli
