// Makes sealed chunks take less room. It is only ever a saving, so whatever is in the way skips it.
// Only the maintenance thread uses it, so a sealed file changes in no other way meanwhile.
//
// A quiet process gets a small block every second, each compressed alone. *Repacking* replaces the
// file of such a chunk by one with a few large blocks.
//
// It also gets a small file with every rotation. *Merging* copies such files, byte for byte, to the
// end of an earlier one, the host. Each byte is copied at most once, and a chunk stays the same
// chunk. A reader who was told of the host finds it grown, and finds the others in it by their ids.
#pragma once

#include <optional>
#include <vector>

#include "daemon/store/evictor.hpp"

namespace tailfin::daemon::store {

class Compactor {
 public:
  Compactor(const Site& site, Budget& budget, Catalog& catalog, Evictor& evictor,
            Snapshots& snapshots)
      : site_(site), budget_(budget), catalog_(catalog), evictor_(evictor), snapshots_(snapshots) {}

  static bool IsWorthRepacking(const StoredChunk& chunk);
  void Repack(const StreamHandle& handle, model::Nanos start);

  struct MergeProgress {
    std::optional<model::Nanos> next;  // Where to go on; nothing at the end of the stream.
    bool has_young_chunks = false;     // They can be merged later.
  };
  // How long a stream's small chunks gather before they are merged.
  model::Nanos MergeInterval() const;
  // Does the first merge that is possible among the files from this start on.
  MergeProgress MergeNext(uint64_t id, model::Nanos from);

 private:
  struct Part {
    model::Nanos start;
    uint64_t size;
    std::string path;
  };
  struct Plan {
    model::Process process;
    std::vector<Part> parts = {};  // The host comes first.
    bool has_young_chunks = false;
  };

  std::optional<StoredChunk> FindRepackable(const Stream& stream, model::Nanos start) const;
  Plan PlanMerge(const Stream& stream, model::Nanos from) const;
  // Gives the bytes of all parts but the host; nothing after it has marked one as unmergeable.
  std::optional<std::string> ReadParts(const StreamHandle& handle, const Plan& plan) const;
  bool Merge(const StreamHandle& handle, const Plan& plan, const std::string& bytes);
  bool CommitMerge(const StreamHandle& handle, const Plan& plan);

  const Site& site_;
  Budget& budget_;
  Catalog& catalog_;
  Evictor& evictor_;
  Snapshots& snapshots_;
};

}  // namespace tailfin::daemon::store
