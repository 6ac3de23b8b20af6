#include "agent/jvm/features/runtime/log_tap.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <utility>

#include "agent/jvm/vm/jvm_imports.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::jvm {
namespace {

// No file can have this name, so nothing is created if the JVM does not come to OpenForJvm.
constexpr std::string_view kTapPath = "/dev/null/tailfin";

struct Tap {
  // The stream's lock guards the rest, except that exit() flushes without it. Whoever sets this
  // acquires the rest, and releases it by clearing.
  std::atomic<bool> is_in_use = false;
  LogReceiver* receiver = nullptr;
  bool is_open = false;
  std::array<char, 1024> stream_buffer{};
  std::array<char, 512> line{};  // The end of a longer line is dropped.
  size_t line_size = 0;
};

Tap* tap;  // Set before the JVM can call OpenForJvm, and never freed.

// A line is "[123456789ns] text". The JVM pads the time with spaces.
void DeliverLine(std::string_view line) {
  const size_t end = line.find("] ");
  if (!line.starts_with('[') || end == std::string_view::npos) return;
  int64_t time = 0;
  for (const char digit : line.substr(1, end - 1)) {
    if (digit >= '0' && digit <= '9') time = time * 10 + (digit - '0');
  }
  tap->receiver->TakeLine(time, line.substr(end + 2));
}

ssize_t WriteToTap(void* /*cookie*/, const char* bytes, size_t size) {
  if (tap->is_in_use.exchange(true)) return static_cast<ssize_t>(size);
  const agent::ErrnoKept errno_kept;
  for (const char byte : std::string_view(bytes, size)) {
    if (byte == '\n') {
      DeliverLine({tap->line.data(), std::exchange(tap->line_size, 0)});
    } else if (tap->line_size < tap->line.size()) {
      tap->line[tap->line_size++] = byte;
    }
  }
  tap->is_in_use = false;
  return static_cast<ssize_t>(size);
}

int CloseTap(void* /*cookie*/) {
  tap->receiver->OnClosed();
  return 0;
}

FILE* OpenForJvm(const char* path, const char* mode) {
  if (path == nullptr || path != kTapPath) return fopen(path, mode);
  FILE* const stream = fopencookie(nullptr, "w", {nullptr, WriteToTap, nullptr, CloseTap});
  if (stream == nullptr) return nullptr;
  // The JVM flushes after each line.
  setvbuf(stream, tap->stream_buffer.data(), _IOFBF, tap->stream_buffer.size());
  tap->is_open = true;
  return stream;
}

}  // namespace

bool TapLog(const DiagnosticCommands& commands, std::string_view selection, LogReceiver& receiver) {
  tap = new Tap{.receiver = &receiver};
  std::array<std::pair<std::string_view, void*>, 2> imports{{{"fopen", {}}, {"fopen64", {}}}};
  for (auto& [name, earlier] : imports) {
    earlier = RedirectImport(kJvmLibrary, name, reinterpret_cast<void*>(OpenForJvm));
  }
  if (std::ranges::all_of(imports, [](const auto& import) { return import.second == nullptr; })) {
    return false;
  }
  // The command prints only what is wrong.
  const std::optional<std::string> complaint = commands.Run(
      std::string("VM.log decorators=timenanos output_options=filecount=0 output=file=")
          .append(kTapPath)
          .append(" what=")
          .append(selection));
  for (const auto& [name, earlier] : imports) {
    if (earlier != nullptr) RedirectImport(kJvmLibrary, name, earlier);
  }
  return tap->is_open && complaint == "";
}

}  // namespace tailfin::jvm
