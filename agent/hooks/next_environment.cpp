#include "agent/hooks/next_environment.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "agent/levels/level.hpp"
#include "agent/levels/load_mode.hpp"
#include "agent/platform/signal_mask.hpp"
#include "common/process/sandbox/loader_check.hpp"

namespace tailfin::agent {
namespace {

constexpr std::string_view kPreload = "LD_PRELOAD=", kSettings = "TAILFIN_SETTINGS=";
constexpr std::string_view kLibraryName = "libtailfin.so", kSeparators = ": ";

// `ldd` only lists the libraries, and a script that copies them must not find ours there.
bool IsOnlyListed(char* const* environment) {
  for (; *environment != nullptr; ++environment) {
    if (std::string_view(*environment).starts_with("LD_TRACE_LOADED_OBJECTS=")) return true;
  }
  return false;
}

// `access` knows that capabilities end with the exec, and only `open` knows of Landlock.
bool CanLoadAgent(NextProgram program, char* const* environment) {
  if (IsSandboxed() || IsOnlyListed(environment)) return false;
  const ErrnoKept errno_kept;
  // Its calls could be points of cancellation, which exec is not.
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  const bool is_old =
      program.name != nullptr && sandbox::HasOldLoader(program.name, program.is_searched_for);
  pthread_setcancelstate(cancel_state, nullptr);
  if (is_old) return false;
  const long library = SystemCall(SYS_openat, AT_FDCWD, OwnLibraryPath(), O_RDONLY | O_CLOEXEC);
  if (library < 0) return false;
  SystemCall(SYS_close, library);
  return access(OwnLibraryPath(), R_OK) == 0 &&
         AllowanceUnderLimits().level != wire::Level::kOutside;
}

}  // namespace

EnvironmentEdit::EnvironmentEdit(NextProgram program, char* const* environment) {
  if (environment == nullptr || IsUnderChecker()) return;
  for (size_t index = 0; environment[index] != nullptr; ++index) {
    const std::string_view variable = environment[index];
    if (variable.starts_with(kPreload)) {
      const size_t name_at = variable.find(kLibraryName);
      if (name_at == std::string_view::npos || CanLoadAgent(program, environment)) continue;
      index_ = index;
      TakeOut(variable, name_at);
      return;
    }
    if (const int64_t count = CountCheckedFilters();
        count >= 0 && variable.starts_with(kSettings)) {
      constexpr std::string_view kOption = " --checked-filters ";
      char* const number = std::ranges::copy(kOption, option_.data()).out;
      tail_ = {option_.data(), std::to_chars(number, option_.end(), count).ptr};
      if (variable.ends_with(tail_)) continue;
      index_ = index;
      head_ = variable;
    }
  }
}

void EnvironmentEdit::TakeOut(std::string_view variable, size_t name_at) {
  const size_t before = variable.find_last_of(kSeparators, name_at);
  const size_t after = std::min(variable.find_first_of(kSeparators, name_at), variable.size());
  head_ = variable.substr(0, before != std::string_view::npos ? before : kPreload.size());
  tail_ = variable.substr(after);
}

char* EnvironmentEdit::Write(char* text) const {
  *std::ranges::copy(tail_, std::ranges::copy(head_, text).out).out = '\0';
  return text;
}

}  // namespace tailfin::agent
