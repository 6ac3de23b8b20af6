// Small records about events, filed by stream and second. All but the newest lie in a temporary
// file, so memory grows with the seconds of a recording and not with its events.
#pragma once

#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/file.hpp"
#include "format/model/time.hpp"

namespace tailfin {

// A stream's number, and about a second of its time.
using Bucket = std::pair<uint32_t, int64_t>;

inline Bucket BucketOf(uint32_t stream, model::Nanos time) { return {stream, time >> 30}; }

// Each entry belongs to a part: a stretch of the input that does not repeat itself.
template <class Entry>
class TimeBuckets {
 public:
  void Add(Bucket bucket, uint32_t part, const std::vector<Entry>& entries) {
    if (entries.empty()) return;
    Segment& newest = newest_[bucket];
    const uint64_t offset = spilled_ + recent_.size();
    recent_.append(reinterpret_cast<const char*>(&newest), sizeof newest);
    recent_.append(reinterpret_cast<const char*>(entries.data()), entries.size() * sizeof(Entry));
    newest = {offset, static_cast<uint32_t>(entries.size()), part};
    if (recent_.size() < kMostInMemory) return;
    if (!file_) file_ = File::Temporary();
    file_->Write(recent_);
    spilled_ += recent_.size();
    recent_.clear();
  }

  // The entries of every part but this one.
  std::vector<Entry> OfOtherParts(Bucket bucket, uint32_t part) const {
    std::vector<Entry> entries;
    const auto found = newest_.find(bucket);
    for (Segment segment = found != newest_.end() ? found->second : Segment();
         segment.count != 0;) {
      if (segment.part != part) {
        entries.resize(entries.size() + segment.count);
        Load(segment.offset + sizeof segment, &entries[entries.size() - segment.count],
             segment.count * sizeof(Entry));
      }
      Load(segment.offset, &segment, sizeof segment);
    }
    return entries;
  }

 private:
  static constexpr size_t kMostInMemory = 8 << 20;

  // At `offset` lie the bucket's segment before this one, and then the entries.
  struct Segment {
    uint64_t offset = 0;
    uint32_t count = 0;
    uint32_t part = 0;
  };

  void Load(uint64_t offset, void* target, size_t size) const {
    if (file_ && offset < spilled_) {
      file_->Read(offset, size).copy(static_cast<char*>(target), size);
    } else {
      memcpy(target, &recent_[offset - spilled_], size);
    }
  }

  std::map<Bucket, Segment> newest_;
  std::optional<File> file_;
  uint64_t spilled_ = 0;
  std::string recent_;
};

}  // namespace tailfin
