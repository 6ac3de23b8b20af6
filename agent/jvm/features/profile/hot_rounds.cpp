#include "agent/jvm/features/profile/hot_rounds.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/settings/probed_methods.hpp"

namespace tailfin::jvm {
namespace {

constexpr int64_t kSecond = 1'000'000'000;

constexpr double kBudget = 0.02;  // Of the process's CPU time.
// A method is hot with this many of the recent samples, and this share of them.
constexpr uint32_t kHotSamples = 3;
constexpr double kHotShare = 0.005;
// With fewer, the only round for minutes would go to the code that starts the program.
constexpr uint32_t kLeastSamples = 500;
constexpr uint32_t kRecentSamples = 4000;
constexpr size_t kMethodsPerRound = 32;
// A method keeps its probes for this many counted executions. A branch's share is then known to
// about a percent.
constexpr uint64_t kEnough = 10'000;
// In CPU time other than the JIT's, so that neither a pause in the work nor the compiling that the
// probes cause ends them. A short look would see only one of the program's phases.
constexpr int64_t kShortestProbing = 2 * kSecond;
constexpr int64_t kLongestProbing = 4 * kSecond;
// The JVM times its compilers by the clock, which overstates them on a crowded machine.
constexpr int64_t kMostTimePerWork = 3;
constexpr int64_t kSettling = 10 * kSecond;
// While it takes this much more of the CPU than before, the JIT is still making up for the round.
constexpr double kBusyJitShare = 0.1;
// One execution runs a few probes, mostly before the JIT has compiled them.
constexpr int64_t kCostOfExecution = 200;
// While the JIT works, the code that it is to replace runs slowly.
constexpr int64_t kCostOfJitTime = 2;

double JitShare(const HotRounds::Clocks& from, const HotRounds::Clocks& to) {
  return static_cast<double>(to.jit - from.jit) / static_cast<double>(to.cpu - from.cpu + 1);
}

uint64_t CountOf(const HotRounds::Executions& executions, std::string_view method) {
  const auto [holder, name] = SplitAt('.', method);
  return executions(holder, name);
}

}  // namespace

void HotRounds::AddSample(const std::string& method) {
  // Probes would make their own methods look hot, and the others cold.
  if (phase_ == Phase::kProbing) return;
  ++samples_[method];
  if (++sample_count_ < kRecentSamples) return;
  sample_count_ /= 2;
  for (auto& [name, count] : samples_) count /= 2;
  std::erase_if(samples_, [](const auto& entry) { return entry.second == 0; });
}

bool HotRounds::Advance(const Clocks& now, int64_t every, const Executions& executions) {
  if (phase_ == Phase::kProbing) {
    const size_t spared =
        std::erase_if(probed_, [&](const auto& entry) { return IsSpared(entry.first); });
    return Release(now, every, executions) || spared != 0;
  }
  if (phase_ == Phase::kResting) return Choose(now, executions);
  Settle(now);
  return false;
}

bool HotRounds::IsSpared(std::string_view method) const {
  const auto [holder, name] = SplitAt('.', method);
  return must_spare_ && must_spare_(holder, name);
}

bool HotRounds::Choose(const Clocks& now, const Executions& executions) {
  if (now.cpu < next_round_at_ || sample_count_ < kLeastSamples) return false;
  std::vector<std::pair<uint32_t, std::string>> hot;
  for (const auto& [method, count] : samples_) {
    if (count >= kHotSamples && count >= kHotShare * sample_count_ && !done_.contains(method) &&
        !IsSpared(method)) {
      hot.emplace_back(count, method);
    }
  }
  if (hot.empty()) return false;
  std::ranges::sort(hot, std::greater());
  hot.resize(std::min(hot.size(), kMethodsPerRound));
  for (const auto& [count, method] : hot) {
    probed_[method] = CountOf(executions, method);
    done_.insert(method);
  }
  // Before the first round the JIT may have been warming up, which tells nothing of its future.
  usual_jit_share_ = next_round_at_ == 0 ? 0 : JitShare(phase_began_, now);
  cost_ = 0;
  phase_ = Phase::kProbing;
  phase_began_ = round_began_ = now;
  return true;
}

// The probes go all at once, because each change discards code that the JIT has only just compiled
// again.
bool HotRounds::Release(const Clocks& now, int64_t every, const Executions& executions) {
  const int64_t spent = now.cpu - phase_began_.cpu;
  const int64_t worked = std::max(spent - (now.jit - phase_began_.jit), spent / kMostTimePerWork);
  if (worked < kShortestProbing) return false;
  uint64_t least = UINT64_MAX;
  uint64_t sum = 0;
  for (const auto& [method, before] : probed_) {
    const uint64_t counted = (CountOf(executions, method) - before) / every;
    least = std::min(least, counted);
    sum += counted;
  }
  if (least < kEnough && worked <= kLongestProbing) return false;
  cost_ += std::min(static_cast<int64_t>(sum) * kCostOfExecution, spent);
  probed_.clear();
  phase_ = Phase::kSettling;
  phase_began_ = now;
  return true;
}

void HotRounds::Settle(const Clocks& now) {
  if (now.cpu - phase_began_.cpu < kSettling) return;
  if (JitShare(std::exchange(phase_began_, now), now) > usual_jit_share_ + kBusyJitShare) return;
  const auto cpu = static_cast<double>(now.cpu - round_began_.cpu);
  const auto jit = static_cast<double>(now.jit - round_began_.jit);
  const double cost =
      static_cast<double>(cost_) + kCostOfJitTime * std::max(jit - usual_jit_share_ * cpu, 0.0);
  next_round_at_ = round_began_.cpu + static_cast<int64_t>(cost / kBudget);
  phase_ = Phase::kResting;
}

std::string HotRounds::pattern() const {
  std::string text;
  for (const auto& [method, before] : probed_) text.append(method) += ',';
  return settings::NormalizeJava(text);
}

}  // namespace tailfin::jvm
