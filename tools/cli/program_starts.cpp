#include "tools/cli/program_starts.hpp"

#include <ctime>

#include "common/base/error.hpp"

namespace tailfin::cli {

ProgramStarts::ProgramStarts() {
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = PERF_COUNT_SW_DUMMY;
  attributes.inherit = attributes.comm = attributes.comm_exec = 1;
  attributes.sample_id_all = attributes.use_clockid = 1;
  attributes.sample_type = PERF_SAMPLE_TIME;
  attributes.clockid = CLOCK_MONOTONIC;
  attributes.exclude_kernel = attributes.exclude_hv = 1;
  for (const int processor : perf::OnlineProcessors()) {
    Descriptor event = perf::OpenEvent(attributes, 0, processor);
    if (!event) return;
    try {
      rings_.emplace_back(event, 32 << 10);
    } catch (const Error&) {
      return;  // Looking through /proc still finds the programs that last.
    }
    events_.push_back(std::move(event));
  }
}

std::vector<ProgramStart> ProgramStarts::Take() {
  std::vector<ProgramStart> starts;
  for (perf::Ring& ring : rings_) {
    ring.DrainWhile([&](const perf_event_header& header, std::string_view body) {
      if (header.type != PERF_RECORD_COMM || (header.misc & PERF_RECORD_MISC_COMM_EXEC) == 0)
        return true;
      const pid_t pid = perf::Take<std::array<pid_t, 2>>(body)[0];
      std::string_view end = body.substr(body.size() - sizeof(uint64_t));
      starts.push_back(
          {pid, std::string(body.substr(0, body.find('\0'))), perf::Take<uint64_t>(end)});
      return true;
    });
  }
  return starts;
}

}  // namespace tailfin::cli
