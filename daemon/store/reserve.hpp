// The file `reserve` takes room on the disk while there is some. It holds the records of streams
// that have no file of their own, such as those that began on a full disk, so that the next daemon
// knows of them and of their losses. It is rewritten in place, and a kill may tear a long write. So
// its two halves take turns, and the sound one with the higher sequence number counts. Each is
//
//   u64 XXH3-64 of the rest, u64 sequence number, u32 size, one zstd frame of (u32 size, record)*
//
// Only one thread uses it at a time.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/store/catalog.hpp"

namespace tailfin::daemon::store {

class Reserve {
 public:
  Reserve(const Site& site, const Budget& budget, Catalog& catalog)
      : site_(site), budget_(budget), catalog_(catalog), path_(site.Beside("reserve")) {}

  // What an earlier daemon left.
  std::vector<StreamRecord> Read();
  // Saves the streams that can be saved now, and writes the records of the others here.
  void Update();
  // As the daemon ends.
  void Sync() const;

 private:
  void Allocate();
  void WriteNextHalf();
  void SaveStreams();
  // The newest records that fit, and how many do not.
  std::pair<std::string, size_t> Pack(const std::vector<std::string>& records) const;

  const Site& site_;
  const Budget& budget_;
  Catalog& catalog_;
  const std::string path_;
  uint64_t size_ = 0;
  uint64_t sequence_ = 0;  // Of the next write. Even ones go to the first half.
  std::optional<uint64_t> written_version_;
  bool has_overflowed_ = false;
};

}  // namespace tailfin::daemon::store
