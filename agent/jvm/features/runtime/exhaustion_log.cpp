#include "agent/jvm/features/runtime/exhaustion_log.hpp"

#include "agent/jvm/vm/vm_structs.hpp"
#include "format/wire/link.hpp"

namespace tailfin::jvm {
namespace {

// From a line such as " #0: stdout all=warning,gc=info uptime,level,tags". Empty if that output is
// to stay as it is. The command would reset the decorators unless it repeated them.
std::string CommandFor(std::string_view line) {
  const size_t start = line.rfind(" all=");
  if (!line.starts_with(" #") || start == std::string_view::npos) return "";
  const auto [levels, rest] = SplitAt(' ', line.substr(start + 1));
  if (levels.starts_with("all=off") || levels.find(",jvmti=") != std::string_view::npos ||
      levels.find(",jvmti*=") != std::string_view::npos) {
    return "";
  }
  return std::string("VM.log what=jvmti=off output=")
      .append(SplitAt(':', line.substr(1)).first)
      .append(" decorators=")
      .append(SplitAt(' ', rest).first);
}

}  // namespace

bool SilenceExhaustionLog(const DiagnosticCommands& commands) {
  if (vm.version == 8) return true;  // It has no such log.
  const std::string outputs = commands.Run("VM.log list").value_or("");
  if (outputs.find("\n #0: ") == std::string::npos) return false;
  for (std::string_view rest = outputs; !rest.empty();) {
    const auto [line, later] = SplitAt('\n', rest);
    rest = later;
    const std::string command = CommandFor(line);
    // The command prints only what is wrong.
    if (!command.empty() && commands.Run(command) != "") return false;
  }
  return true;
}

}  // namespace tailfin::jvm
