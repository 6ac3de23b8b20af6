// The choices of --profile hot. It works in rounds:
//
//   resting ---> probing ---> settling ---> resting
//
// A round gives probes to the hottest methods that have had none, and takes them out once all have
// been counted often enough. Most of the cost is the JIT's, which must compile all that had inlined
// those classes again, and that is known only afterwards. So the next round waits until the process
// has used so much CPU time that the last one's cost is within the budget.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>

namespace tailfin::jvm {

class HotRounds {
 public:
  // In nanoseconds, from any start.
  struct Clocks {
    int64_t cpu = 0;  // Of the process.
    int64_t jit = 0;
  };
  // How often a method has been entered, or has looped, under probes.
  using Executions = std::function<uint64_t(std::string_view holder, std::string_view name)>;

  // Whether a method must have no probes. One that has them already loses them at once.
  using MustSpare = std::function<bool(std::string_view holder, std::string_view name)>;

  explicit HotRounds(const Clocks& now, MustSpare must_spare = nullptr)
      : must_spare_(std::move(must_spare)), phase_began_(now) {}

  // "com/acme/Svc.handle"
  void AddSample(const std::string& method);
  // True if pattern() has changed.
  bool Advance(const Clocks& now, int64_t every, const Executions& executions);
  // Adds the time that it took to change the code to the round's cost.
  void Charge(int64_t nanoseconds) { cost_ += nanoseconds; }

  // Gives a pattern of the methods that are to have probes now. It may be empty.
  std::string pattern() const;

 private:
  enum class Phase { kResting, kProbing, kSettling };

  bool IsSpared(std::string_view method) const;
  bool Choose(const Clocks& now, const Executions& executions);
  bool Release(const Clocks& now, int64_t every, const Executions& executions);
  void Settle(const Clocks& now);

  MustSpare must_spare_;
  Phase phase_ = Phase::kResting;
  Clocks phase_began_;
  Clocks round_began_;
  double usual_jit_share_ = 0;  // Of the CPU time before the round.
  int64_t cost_ = 0;
  int64_t next_round_at_ = 0;  // CPU time.

  std::map<std::string, uint32_t> samples_;
  uint32_t sample_count_ = 0;
  std::set<std::string> done_;
  std::map<std::string, uint64_t> probed_;  // With the executions before this round.
};

}  // namespace tailfin::jvm
