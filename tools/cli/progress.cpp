#include "tools/cli/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace tailfin::cli {
namespace {

constexpr std::chrono::milliseconds kQuietStart(500);
constexpr std::chrono::milliseconds kRedrawInterval(100);
constexpr size_t kBarWidth = 20;
constexpr const char* kWipeLine = "\r\x1b[K";

}  // namespace

Progress::Progress(std::string label, uint64_t total)
    : label_(std::move(label)),
      total_(total),
      on_terminal_(isatty(STDERR_FILENO) != 0),
      next_draw_(std::chrono::steady_clock::now() + kQuietStart) {}

void Progress::Update(uint64_t done) {
  if (!on_terminal_ || total_ == 0) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_draw_) return;
  next_draw_ = now + kRedrawInterval;
  const double fraction = std::min(static_cast<double>(done) / static_cast<double>(total_), 1.0);
  const std::string bar(static_cast<size_t>(fraction * kBarWidth), '#');
  fmt::print(stderr, "{}{} [{:<{}}] {:3.0f}%", kWipeLine, label_, bar, kBarWidth, fraction * 100);
  shown_ = true;
}

void Progress::Clear() {
  if (shown_) fputs(kWipeLine, stderr);
  shown_ = false;
}

}  // namespace tailfin::cli
