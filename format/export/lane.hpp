// The slices of one Perfetto track. They must nest, since an end closes whichever began last.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "format/model/time.hpp"

namespace tailfin::exports {

class Lane {
 public:
  explicit Lane(uint64_t track) : track_(track) {}

  uint64_t track() const { return track_; }

  // False if it would not nest.
  bool TryAdd(model::Nanos start, model::Nanos end) {
    if (start < last_start_) return TryAddLate({start, end});
    last_start_ = start;
    while (!open_ends_.empty() && open_ends_.back() <= start) open_ends_.pop_back();
    if (!open_ends_.empty() && open_ends_.back() < end) return false;
    open_ends_.push_back(end);
    if (outermost_.empty() || outermost_.back().end <= start) NoteOutermost({start, end});
    return true;
  }

 private:
  static constexpr size_t kMostOutermost = 4096;
  static constexpr size_t kMostLate = 1024;

  struct Slice {
    model::Nanos start;
    model::Nanos end;

    bool Holds(const Slice& other) const { return start < other.start && other.end <= end; }
    bool NestsWith(const Slice& other) const {
      return end < other.start || other.end < start || Holds(other) || other.Holds(*this);
    }
  };

  // A call that outlasts its chunk, or is unfinished, comes after the calls that it has made.
  // Perfetto sorts by time, so it still fits if it cuts through none of them.
  bool TryAddLate(const Slice& slice) {
    const auto nests = [&](const Slice& other) { return slice.NestsWith(other); };
    if (late_.size() == kMostLate || IsInsideOutermost(slice.start) ||
        IsInsideOutermost(slice.end) || !std::ranges::all_of(late_, nests)) {
      return false;
    }
    late_.push_back(slice);
    open_ends_.insert(std::ranges::upper_bound(open_ends_, slice.end, std::greater()), slice.end);
    return true;
  }

  bool IsInsideOutermost(model::Nanos time) const {
    const auto next = std::ranges::upper_bound(outermost_, time, {}, &Slice::end);
    return next != outermost_.end() && next->start <= time;
  }

  // The older half counts as one slice from then on, which can only refuse more.
  void NoteOutermost(const Slice& slice) {
    if (outermost_.size() == kMostOutermost) {
      const auto kept = outermost_.begin() + kMostOutermost / 2;
      kept->start = outermost_.front().start;
      outermost_.erase(outermost_.begin(), kept);
    }
    outermost_.push_back(slice);
  }

  uint64_t track_;
  model::Nanos last_start_ = INT64_MIN;
  std::vector<model::Nanos> open_ends_;  // Outermost first.
  std::vector<Slice> outermost_;         // Among those that came in order.
  std::vector<Slice> late_;
};

}  // namespace tailfin::exports
