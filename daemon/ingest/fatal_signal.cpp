#include "daemon/ingest/fatal_signal.hpp"

#include <cxxabi.h>
#include <fmt/core.h>
#include <sys/wait.h>

#include <cstring>
#include <memory>

#include "common/settings/words.hpp"
#include "daemon/ingest/open_chunk.hpp"
#include "format/wire/fault_area.hpp"

namespace tailfin::daemon {

// A handler that never returned has either ended the process or jumped out and let it go on.
bool NotedSignal::HasEndedProcess(std::optional<int> status) const {
  const bool died_of_it = status && WIFSIGNALED(*status) && WTERMSIG(*status) == signal;
  const bool failed_soon = status != 0 && model::Now() - time < 5 * model::kSecond;
  return is_fatal || died_of_it || failed_soon;
}

std::string DescribeDeathBy(int signal) {
  const char* const name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("killed by SIG{}", name)
                         : fmt::format("killed by signal {}", signal);
}

bool HasDiedOutOfMemory(const wire::Header& header, std::optional<int> status) {
  return status != 0 && header.out_of_memory_at > model::Now() - 30 * model::kSecond;
}

std::string DescribeAbort(const wire::AbortMessage& untrusted) {
  const wire::AbortMessage copy = untrusted;
  std::string type(copy.exception_type, strnlen(copy.exception_type, sizeof copy.exception_type));
  std::string text(Trim({copy.text, strnlen(copy.text, sizeof copy.text)}));
  if (type.empty()) return text;
  if (type.starts_with('*')) type.erase(0, 1);  // GCC marks the types that are local to a file.
  const std::unique_ptr<char, decltype(&free)> demangled(
      abi::__cxa_demangle(type.c_str(), nullptr, nullptr, nullptr), free);
  if (demangled) type = demangled.get();
  return fmt::format("uncaught {}{}{}", type, text.empty() ? "" : ": ", text);
}

void WriteThreadAtCrash(const NotedSignal& signal, model::Id thread, model::Id stack, char state,
                        OpenChunk& chunk) {
  // The agent has the same type.
  static const model::EventType type{
      std::string(wire::kThreadAtCrashEventName), "Thread at a Crash", false, true, "eventThread",
      {{"state", model::FieldKind::kString}}};
  chunk.Table(chunk.AddType(type))
      .AddRow({static_cast<uint64_t>(signal.time), 0, thread, stack,
               chunk.AddString(wire::NameOfState(state))});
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
                 {"address", FieldKind::kLong, Unit::kNone, true, "Faulting Address"},
                 {"message", FieldKind::kString, Unit::kNone, false, "Message of an Abort"}}};
  const char* const name = sigabbrev_np(signal.signal);
  chunk.Table(chunk.AddType(type))
      .AddRow({static_cast<uint64_t>(signal.time), 0, thread, stack,
               static_cast<uint64_t>(signal.signal),
               chunk.AddString(fmt::format("SIG{}", name != nullptr ? name : "?")),
               static_cast<uint64_t>(signal.code), signal.address,
               signal.message.empty() ? 0 : chunk.AddString(signal.message)});
}

}  // namespace tailfin::daemon
