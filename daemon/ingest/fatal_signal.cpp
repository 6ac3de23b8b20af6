#include "daemon/ingest/fatal_signal.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <cstring>

#include "daemon/ingest/open_chunk.hpp"

namespace tailfin::daemon {

// A handler that never returned has either ended the process or jumped out and let it go on.
bool NotedSignal::HasEndedProcess(std::optional<int> status) const {
  const bool died_of_it = status && WIFSIGNALED(*status) && WTERMSIG(*status) == signal;
  const bool failed_soon = status != 0 && model::Now() - time < 5 * model::kSecond;
  return is_fatal || died_of_it || failed_soon;
}

void WriteFatalSignal(const NotedSignal& signal, model::Id thread, model::Id stack,
                      OpenChunk& chunk) {
  using model::FieldKind;
  using model::Unit;
  static const model::EventType type{
      .name = "tailfin.FatalSignal",
      .label = "Fatal Signal",
      .has_stack = true,
      .thread_field = "eventThread",
      .fields = {{"signal", FieldKind::kInt, Unit::kNone, false, "Signal Number"},
                 {"name", FieldKind::kString, Unit::kNone, false, "Signal Name"},
                 {"code", FieldKind::kInt, Unit::kNone, false, "si_code"},
                 {"address", FieldKind::kLong, Unit::kNone, true, "Faulting Address"}}};
  const char* const name = sigabbrev_np(signal.signal);
  chunk.Table(chunk.AddType(type))
      .AddRow({static_cast<uint64_t>(signal.time), 0, thread, stack,
               static_cast<uint64_t>(signal.signal),
               chunk.AddString(fmt::format("SIG{}", name != nullptr ? name : "?")),
               static_cast<uint64_t>(signal.code), signal.address});
}

}  // namespace tailfin::daemon
