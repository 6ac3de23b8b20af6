#include "agent/core/hazards.hpp"

#include <sys/auxv.h>

#include <atomic>
#include <optional>

#include "agent/platform/imports.hpp"
#include "agent/platform/os_threads.hpp"
#include "common/process/sandbox/filter_count.hpp"
#include "common/settings/pattern.hpp"

// Each of these weak symbols has an address only if its runtime is in the process.
[[gnu::weak]] void MarkOfThreadSanitizer() asm("__tsan_init");
[[gnu::weak]] void MarkOfMemorySanitizer() asm("__msan_init");
[[gnu::weak]] void MarkOfAnySanitizer() asm("__sanitizer_set_report_path");
[[gnu::weak]] void MarkOfGo() asm("_cgo_topofstack");

namespace tailfin::agent {
namespace {

using wire::Hazard;
using wire::Level;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kIsInstrumented = true;
#else
constexpr bool kIsInstrumented = false;
#endif

// A limit is tight where the agent's part of it could matter: a hundredth or so at the lower
// levels, and a twentieth for the full agent, which somebody has asked for.
constexpr rlim_t kLeastMemory = 200 << 20;
constexpr rlim_t kLeastMemoryForBuffer = 512 << 20;
constexpr rlim_t kLeastProcesses = 128;
constexpr rlim_t kLeastDescriptors = 8;
constexpr rlim_t kLeastPendingSignals = 1024;

// None of these guards other data. CheckHazards stores them before the agent starts.
constinit std::atomic<bool> may_handle_signals{true};
constinit std::atomic<int64_t> checked_by_tool{-1};
constinit std::atomic<int64_t> harmless_filters{0};  // Added by the host since.

struct ThreadStatus {
  std::optional<int64_t> Number(std::string_view key) const {
    const size_t at = text.find(key);
    if (at == std::string::npos) return std::nullopt;
    return strtoll(&text[at + key.size()], nullptr, 10);
  }
  // It is 0 where /proc is absent. A call of prctl would tell, but a filter may kill for that.
  int64_t filters() const { return sandbox::CountFilters(text); }

  const std::string text = ReadProcFile("/proc/thread-self/status");
};

bool IsUnderValgrind() {
  constexpr std::string_view kMark = "/vgpreload_core-";
  const auto starts_with = [](const volatile char* text, std::string_view start) {
    return std::ranges::all_of(start, [&](char letter) { return *text++ == letter; });
  };
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    if (!starts_with(*variable, "LD_PRELOAD=")) continue;
    for (const volatile char* at = *variable; *at != '\0'; ++at) {
      if (starts_with(at, kMark)) return true;
    }
  }
  return false;
}

// GCC's static runtimes export no name of their own, but do export what they intercept.
bool HasSanitizerLinkedIn() {
  bool intercepts = false;
  const auto look = [](dl_phdr_info* program, size_t, void* result) {
    const DynamicSection section(*program);
    *static_cast<bool*>(result) = section.FindFunction("pthread_create") != nullptr &&
                                  section.FindFunction("sigaction") != nullptr;
    return 1;
  };
  dl_iterate_phdr(look, &intercepts);
  return intercepts;
}

// Such as a Go program without cgo, which is given a loader if it is position-independent. It may
// point the register for thread-local variables at memory of its own, which a handler would spoil.
bool StartsWithoutLibc() {
  bool lacks_libc = false;
  const auto look = [](dl_phdr_info* program, size_t, void* result) {
    *static_cast<bool*>(result) = !DynamicSection(*program).Needs("libc.so.6");
    return 1;
  };
  dl_iterate_phdr(look, &lacks_libc);
  return lacks_libc;
}

bool IsSkipped(const std::string& pattern) {
  if (pattern.empty()) return false;
  const auto fits = [&](std::string_view path) {
    return settings::MatchesPattern(pattern, path.substr(path.rfind('/') + 1));
  };
  const auto* const path = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  return path != nullptr && fits(path);
}

Allowance Nothing(std::string_view reason, Hazard hazard = Hazard::kNone) {
  return {.level = Level::kOutside, .hazard = hazard, .reason = reason};
}

}  // namespace

bool IsUnderChecker() {
  if (kIsInstrumented) return false;
  // The first answer stands. It comes from a constructor, before the host can change its
  // environment.
  static constinit std::atomic<int> answer{-1};  // Guards no data.
  if (answer < 0) {
    answer =
        MarkOfThreadSanitizer != nullptr || MarkOfMemorySanitizer != nullptr || IsUnderValgrind();
  }
  return answer != 0;
}

Allowance AllowanceUnder(int resource, rlim_t limit) {
  const bool is_memory = resource == RLIMIT_AS || resource == RLIMIT_DATA;
  if (is_memory && limit < kLeastMemoryForBuffer) {
    constexpr std::string_view kReason = "the process has a tight limit on its memory";
    return limit < kLeastMemory ? Allowance{Level::kOutside, Hazard::kLimit, false, kReason}
                                : Allowance{Level::kSampling, Hazard::kNone, false, kReason};
  }
  if (resource == RLIMIT_NOFILE && limit < kLeastDescriptors) {
    return {.level = Level::kSampling, .reason = "the process has a tight limit on descriptors"};
  }
  if (resource == RLIMIT_NPROC && limit < kLeastProcesses) {
    return {.level = Level::kSampling, .reason = "the process has a tight limit on threads"};
  }
  if (resource == RLIMIT_SIGPENDING && limit < kLeastPendingSignals) {
    return {.hazard = Hazard::kLimit};
  }
  return {};
}

Allowance AllowanceUnderLimits() {
  Allowance least;
  for (const auto resource :
       {RLIMIT_AS, RLIMIT_DATA, RLIMIT_NPROC, RLIMIT_NOFILE, RLIMIT_SIGPENDING}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0) continue;
    const Allowance under = AllowanceUnder(resource, limit.rlim_cur);
    if (under.level < least.level) least = under;
    least.has_room_for_buffer &= under.has_room_for_buffer;
    if (under.hazard != Hazard::kNone) least.hazard = under.hazard;
  }
  return least;
}

Allowance CheckHazards(const settings::Settings& settings, bool is_attach, bool has_own_events) {
  if (!is_attach && IsSkipped(settings.skip)) return Nothing("--skip names the program");

  const ThreadStatus status;
  if (is_attach) harmless_filters = 0;  // The tool has counted them too.
  checked_by_tool = settings.checked_filters;
  if (!is_attach && checked_by_tool >= 0 && status.filters() > checked_by_tool + harmless_filters) {
    return Nothing("the process has a seccomp filter that could kill it", Hazard::kSandbox);
  }

  Allowance allowance = AllowanceUnderLimits();
  if (is_attach && allowance.level == Level::kFull && ExitStatusOfMainThread()) {
    allowance.level = Level::kSampling;  // See EndLinkBeforeLastThread.
    allowance.reason = "the process's main thread has ended";
  }
  // A forked child finds what its parent found, and may never get the loader's lock.
  static constinit std::optional<bool> has_sanitizer;
  static constinit bool lacks_libc = false;
  if (!has_sanitizer) {
    lacks_libc = StartsWithoutLibc();
    has_sanitizer = !kIsInstrumented && (MarkOfAnySanitizer != nullptr || HasSanitizerLinkedIn());
  }
  if (lacks_libc && !has_own_events) return Nothing("the program does not use libc");
  const bool is_traced = !is_attach && status.Number("\nTracerPid:") > 0;
  may_handle_signals = !*has_sanitizer && !is_traced && MarkOfGo == nullptr;
  if (!may_handle_signals) {
    if (!has_own_events) return Nothing("a sanitizer, a debugger or Go owns the process's signals");
    allowance.hazard = *has_sanitizer ? Hazard::kSanitizer : Hazard::kSignal;
  }
#ifdef __SANITIZE_THREAD__
  allowance.hazard = Hazard::kSanitizer;  // It copes only with handlers that libc has set.
#endif
  return allowance;
}

bool HasSeccompFilter() { return ThreadStatus().filters() != 0; }

bool MayHandleSignals() { return may_handle_signals; }

void NoteHarmlessFilter() { ++harmless_filters; }

int64_t CountCheckedFilters() {
  return checked_by_tool >= 0 && harmless_filters != 0 ? checked_by_tool + harmless_filters : -1;
}

// systemd's usual filter kills for this call, and for no other of the agent's.
bool MayOpenPerfEvents(const settings::Settings& settings) {
  return ThreadStatus().filters() <= std::max<int64_t>(settings.checked_perf_filters, 0);
}

}  // namespace tailfin::agent
