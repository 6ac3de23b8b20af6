#include "daemon/features/observe/agent_walks.hpp"

#include <fmt/format.h>

#include "common/base/java_names.hpp"
#include "common/settings/limits.hpp"
#include "format/wire/waiting_stacks.hpp"

namespace tailfin::daemon {

std::map<pid_t, AgentWalks::Walked> AgentWalks::Ask(std::span<const pid_t> inner_ids) {
  constexpr std::chrono::milliseconds kPatience(100);
  std::unique_lock lock(mutex_);
  const std::string numbers = fmt::format("{} {}", ++request_, fmt::join(inner_ids, " "));
  is_awaited_ = send_(Encode(wire::from_daemon::WalkWaiting{numbers}));
  const bool is_whole = answered_.wait_for(lock, kPatience, [&] { return !is_awaited_; });
  is_awaited_ = false;
  const std::string items = std::exchange(items_, {});
  lock.unlock();
  return Parse(is_whole ? items : std::string_view());
}

void AgentWalks::Receive(std::string_view bytes) {
  constexpr size_t kLongestAnswer = 4 << 20;
  const auto [request, items] = SplitAt('\0', bytes);
  const std::lock_guard lock(mutex_);
  if (!is_awaited_ || request != std::to_string(request_) || items_.size() > kLongestAnswer) return;
  const char end[] = {static_cast<char>(wire::WaitItem::kEnd), '\0'};
  if (items != std::string_view(end, sizeof end)) {
    items_ += items;
    return;
  }
  is_awaited_ = false;
  answered_.notify_one();
}

std::map<pid_t, AgentWalks::Walked> AgentWalks::Parse(std::string_view items) {
  constexpr size_t kMostMethods = 1 << 14, kLongestName = 1024;
  if (methods_.size() > kMostMethods) methods_.clear();
  const auto field = [&] {
    const auto [first, rest] = SplitAt('\0', items);
    items = rest;
    return first.substr(0, kLongestName);
  };
  const auto number = [&] { return wire::detail::LeadingNumber(field()); };
  std::map<pid_t, Walked> threads;
  for (Walked* thread = nullptr; !items.empty();) {
    const std::string_view letter = field();
    const auto item = static_cast<wire::WaitItem>(letter.empty() ? '\0' : letter[0]);
    if (item == wire::WaitItem::kThread && threads.size() < wire::kMostThreadsInWalk) {
      thread = &threads[static_cast<pid_t>(number())];
      *thread = {static_cast<uint64_t>(number()), FromModifiedUtf8(field()), number() != 0};
    } else if (item == wire::WaitItem::kTruncated && thread != nullptr) {
      thread->stack.truncated = true;
    } else if (item == wire::WaitItem::kFrame && thread != nullptr &&
               thread->stack.frames.size() < settings::kMaxFrames) {
      const std::string_view holder = field();
      const bool is_hidden = number() != 0;
      const hotspot::JavaMethod method{ClassName(holder, is_hidden),
                                       FromModifiedUtf8(field()),
                                       FromModifiedUtf8(field()),
                                       0,
                                       0,
                                       is_hidden};
      auto& shared = methods_[method];
      if (!shared) shared = std::make_shared<const hotspot::JavaMethod>(method);
      thread->stack.frames.push_back(
          {shared, static_cast<int>(number()), -1,
           static_cast<hotspot::FrameKind>(
               std::clamp(number(), int64_t{static_cast<int>(hotspot::FrameKind::kInterpreted)},
                          int64_t{static_cast<int>(hotspot::FrameKind::kNative)}))});
    } else {
      break;
    }
  }
  return threads;
}

}  // namespace tailfin::daemon
