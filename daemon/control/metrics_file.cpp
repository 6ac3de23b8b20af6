#include "daemon/control/metrics_file.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <functional>

#include "common/base/error.hpp"
#include "common/base/file.hpp"
#include "daemon/runtime/log.hpp"

namespace tailfin::daemon {
namespace {

using control::Health;

std::string Heading(std::string_view name, std::string_view help) {
  return fmt::format("# HELP tailfin_{0} {1}\n# TYPE tailfin_{0} {2}\n", name, help,
                     name.ends_with("_total") ? "counter" : "gauge");
}

std::string Format(const control::Status& status) {
  std::string text;
  const auto add = [&](std::string_view name, std::string_view help, auto value) {
    text += Heading(name, help) + fmt::format("tailfin_{} {}\n", name, value);
  };
  const auto add_by_user = [&](std::string_view name, std::string_view help, auto get) {
    text += Heading(name, help);
    for (const Health& health : status.health()) {
      text += fmt::format("tailfin_{}{{user=\"{}\"}} {}\n", name, health.user(),
                          std::invoke(get, health));
    }
  };
  add("start_time_seconds", "When the daemon started.", status.started() / 1'000'000'000);
  add("repository_bytes", "Disk space in use.", status.bytes());
  add("budget_bytes", "Disk space allowed.", status.retention().budget());
  add_by_user("processes", "Processes being recorded.", &Health::processes);
  add_by_user("events_total", "Events stored.", &Health::events);
  add_by_user("dropped_events_total", "Events that could not be stored.", &Health::dropped);
  add_by_user("written_bytes_total", "Bytes of chunks written.", &Health::written_bytes);
  add_by_user("refusals_total", "Processes and connections refused.", &Health::refused);
  add_by_user("lag_seconds", "The longest time since a process's buffer was last emptied.",
              [](const Health& health) { return static_cast<double>(health.lag()) / 1e9; });
  return text;
}

// The folder may be another user's, so no name in it is followed.
void Publish(const std::string& path, const std::string& draft, const std::string& text) {
  unlink(draft.c_str());
  File file = File::Open(draft, O_WRONLY | O_CREAT | O_EXCL);
  file.Write(text);
  if (fchmod(file.fd(), 0644) != 0 || rename(draft.c_str(), path.c_str()) != 0) {
    throw SystemError("cannot write " + path, errno);
  }
}

}  // namespace

void MetricsFile::Write(const std::string& path, const control::Status& status) {
  if (path != path_) unlink(std::exchange(path_, path).c_str());
  std::string problem;
  const std::string draft = path + ".new";
  try {
    if (!path.empty()) Publish(path, draft, Format(status));
  } catch (const Error& error) {
    unlink(draft.c_str());
    problem = error.what();
  }
  if (std::exchange(last_problem_, problem) != problem && !problem.empty()) {
    LogWarning("the metrics are not written", {{"cause", problem}});
  }
}

}  // namespace tailfin::daemon
