// Allocations, live objects, lock waits and exceptions, by class and by the method that is behind
// them.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "format/export/measure.hpp"
#include "format/model/sink.hpp"
#include "tools/analysis/census.hpp"
#include "tools/analysis/interner.hpp"
#include "tools/analysis/name_pattern.hpp"
#include "tools/analysis/table.hpp"

namespace tailfin::analysis {

// The field with the object that an event is about, and the class in one of its cells.
std::optional<size_t> FindClassField(const model::EventType& type);
model::Id ClassIn(const model::Constants& constants, const model::Field& field, uint64_t cell);
// The stack of the code that made an exception of this class.
NodeId SkipConstructors(const CallTree& tree, NodeId stack, const std::string& thrown);

class Sites final : public model::Sink {
 public:
  void BeginChunk(const model::Chunk& chunk) override;
  void Write(const model::Chunk& chunk, const model::Batch& batch) override;

  // Each is of the stacks that `pattern` matches, with the heaviest row first.
  Table Allocations(const NamePattern& pattern) const;
  Table Leaks(const NamePattern& pattern) const;
  Table Locks(const NamePattern& pattern) const;
  Table Exceptions(const NamePattern& pattern) const;

 private:
  struct Sum {
    uint64_t events = 0;
    double weight = 0;
    // Of the waits or the ages.
    int64_t most = 0;
    int64_t least = INT64_MAX;

    void Add(const Sum& other);
  };
  using ClassId = uint32_t;
  using Sums = std::map<std::pair<NodeId, ClassId>, Sum>;
  // Only a process's last list of live objects counts, since each repeats the one before.
  struct Census {
    model::Nanos time = INT64_MIN;
    Sums sums;
  };

  void WriteTable(const model::Chunk& chunk, const model::Strings& strings,
                  const model::EventTable& table, const exports::Measure& measure);
  ClassId ResolveClass(const model::Constants& constants, const model::Field& field, uint64_t cell);
  // A row is a weight, its share and a count; what `more` gives; a class and a site.
  Table Tabulate(const Sums& sums, const NamePattern& pattern, std::vector<Column> columns,
                 Row (*more)(const Sum& sum)) const;

  CallTree tree_;
  Interner<std::string> classes_;
  std::optional<StackResolver> stacks_;
  std::map<model::Id, ClassId> class_ids_;  // By the chunk's ids.
  Sums allocations_, tlab_allocations_, locks_, exceptions_;
  Censuses<Census> censuses_;
  Census* census_ = nullptr;  // Of the present chunk.
};

}  // namespace tailfin::analysis
