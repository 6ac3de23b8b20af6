// What a waiting thread's stack says: whether the thread only waits for work, and in whose code.
#pragma once

#include <compare>
#include <map>
#include <string>

#include "format/model/thread_time.hpp"
#include "tools/analysis/call_tree.hpp"

namespace tailfin::analysis {

struct Wait {
  model::WaitReason reason = model::WaitReason::kUnknown;
  bool is_idle = false;    // It waits for work, as a pool's spare thread does. Else its work waits.
  bool is_pinned = false;  // A virtual thread holds its carrier meanwhile.
  std::string lock = {};   // The lock's class.
  std::string owner = {};
  auto operator<=>(const Wait&) const = default;
};

// Reads the waits of one table: Tailfin's and other profilers' samples, and the JDK's events.
class WaitFields {
 public:
  explicit WaitFields(const model::EventType& type);

  // False if the row is no wait. It leaves `is_idle` alone.
  bool Read(const model::Constants& constants, const model::Strings& strings,
            const model::EventTable& table, size_t row, Wait& wait) const;
  bool has_waits() const { return has_waits_; }

 private:
  bool has_waits_ = false;
  model::WaitReason reason_of_type_ = model::WaitReason::kUnknown;
  bool is_pinning_ = false;
  std::optional<size_t> state_, reason_, lock_, lock_class_, owner_, owner_thread_, pinned_;
};

class WaitJudge {
 public:
  explicit WaitJudge(const CallTree& tree) : tree_(tree) {}

  // Sets `is_idle`, and makes the reason more exact where the frames know better.
  void Judge(NodeId stack, Wait& wait);

 private:
  struct Verdict {
    model::WaitReason reason;
    bool is_idle;
  };
  Verdict Decide(NodeId stack, model::WaitReason reason) const;

  const CallTree& tree_;
  std::map<std::pair<NodeId, model::WaitReason>, Verdict> verdicts_;
};

// The innermost method of the program's own. In a thread that has none, it is the one that tells
// the thread's job.
MethodId SiteOfWait(const CallTree& tree, NodeId stack);

// The name without the number that tells a pool's threads apart: "exec-12" gives "exec-*".
std::string PoolOf(std::string_view thread_name);

}  // namespace tailfin::analysis
