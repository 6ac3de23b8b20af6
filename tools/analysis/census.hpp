// The lists of live objects of each process.
#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>

#include "format/model/sink.hpp"

namespace tailfin::analysis {

// Only a process's newest stream counts, since one that is attached to again starts afresh.
template <class Census>
class Censuses {
 public:
  // Streams come oldest first. Gives the census for this chunk's objects, or null if its stream is
  // not the newest.
  Census* BeginChunk(const model::Chunk& chunk) {
    const model::Process& process = chunk.process;
    Entry& entry = entries_[{process.host, process.pid, process.name}];
    if (entry.streams.insert(process.stream).second) {
      entry.newest = process.stream;
      entry.census = {};
    }
    return process.stream == entry.newest ? &entry.census : nullptr;
  }

  void ForEach(const auto& visit) const {
    for (const auto& [process, entry] : entries_) visit(entry.census);
  }

 private:
  struct Entry {
    std::set<uint64_t> streams;
    uint64_t newest = 0;
    Census census = {};
  };

  std::map<std::tuple<std::string, uint32_t, std::string>, Entry> entries_;
};

}  // namespace tailfin::analysis
