// The daemon's health in Prometheus's text format, for node_exporter's textfile collector.
#pragma once

#include <string>

#include "proto/control.pb.h"

namespace tailfin::daemon {

class MetricsFile {
 public:
  MetricsFile() = default;
  MetricsFile(const MetricsFile&) = delete;
  MetricsFile& operator=(const MetricsFile&) = delete;
  // Removes it, so that a daemon that has ended does not look well.
  ~MetricsFile() { Write("", {}); }

  // Replaces the file in one step, and removes the one at an earlier path. An empty path is none.
  void Write(const std::string& path, const control::Status& status);

 private:
  std::string path_;
  std::string last_problem_;
};

}  // namespace tailfin::daemon
