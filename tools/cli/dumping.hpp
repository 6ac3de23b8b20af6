// From the daemon's chunks to a file of the caller's.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/cli/daemon_client.hpp"
#include "tools/cli/export_file.hpp"

namespace tailfin::cli {

struct DumpWindow {
  model::TimeRange range = {};
  // Counts back from `now`, or from the end of a process that has ended.
  std::optional<model::Nanos> last = {};
  model::Nanos now = model::Now();
  // Whether what retention has removed is a loss, as it is for a recording that was to be whole.
  bool counts_evicted = false;

  // For a service, whose last minutes are not those of each process that it has ever had.
  void CountBackFromLastOf(const control::Reply& reply);
};

struct DumpResult {
  uint64_t events = 0;
  uint64_t dropped = 0;
  size_t processes = 0;
  model::Process process;            // The last.
  std::vector<std::string> notices;  // The first few that differ.
  bool is_damaged = false;
  bool is_incomplete = false;                         // The daemon could not write everything.
  model::TimeRange held = model::TimeRange::Empty();  // By the repository, in or out of the window.
};

// Feeds `sink` the streams of a reply to Flush. The caller calls Finish.
DumpResult ReadStreams(DaemonClient& daemon, const control::Reply& reply, const DumpWindow& window,
                       model::Sink& sink);

// Narrows the window to the snapshot's, and gives its stream as Flush would.
control::Reply OpenSnapshot(DaemonClient& daemon, uint64_t number, DumpWindow& window);

// For a reply to Flush that has no stream; a pid of 0 stands for all processes.
std::string ExplainMissingRecording(DaemonClient& daemon, pid_t pid);

// Commits the file and says what is in it. Gives the exit status.
int CommitDump(ExportFile& file, const DumpResult& result);

}  // namespace tailfin::cli
