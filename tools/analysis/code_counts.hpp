// The events of --profile, summed over a recording by their place in the code.
#pragma once

#include <compare>
#include <map>
#include <string>
#include <vector>

#include "format/model/sink.hpp"
#include "tools/analysis/interner.hpp"

namespace tailfin::analysis {

// From the most to the least certain.
enum class Basis : uint8_t { kExact, kEstimated, kPartial };

struct Count {
  Count& operator+=(const Count& other) {
    value += other.value;
    variance += other.variance;
    basis = std::max(basis, other.basis);
    return *this;
  }

  double value = 0;
  double variance = 0;  // That sampling adds, at most.
  Basis basis = Basis::kExact;
};

class CodeCounts final : public model::Sink {
 public:
  using NameId = uint32_t;
  static constexpr NameId kNoName = 0;

  struct Place {
    NameId method = kNoName;
    NameId descriptor = kNoName;
    int32_t line = -1;
    int32_t bci = 0;
    auto operator<=>(const Place&) const = default;
  };
  struct MethodCounts {
    Count invocations, loops;
  };
  struct Branch {
    Count taken, not_taken;
  };
  struct TypeSite {
    std::string kind;
    // Hidden classes may share a source name, and their full names differ between processes. So a
    // class is known by its turn among those of that name in its process, and by that name.
    std::map<std::pair<uint32_t, NameId>, Count> classes;
    std::map<std::pair<uint64_t, NameId>, std::map<NameId, uint32_t>> turns;  // By stream and name.
    Count nulls, others;
  };
  struct Edge {
    NameId caller = kNoName;
    int32_t line = -1;
    NameId callee = kNoName;
    auto operator<=>(const Edge&) const = default;
  };

  CodeCounts() { names.Add(""); }

  void BeginChunk(const model::Chunk& chunk) override;
  void Write(const model::Chunk& chunk, const model::Batch& batch) override;

  Interner<std::string> names;
  std::map<std::pair<NameId, NameId>, MethodCounts> methods;  // By name and descriptor.
  std::map<Place, Branch> branches;
  std::map<Place, Count> loops;
  std::map<Place, std::map<std::string, Count>> switches;  // By the case's label.
  std::map<Place, TypeSite> type_sites;
  std::map<Edge, Count> calls;

 private:
  class Row;
  using Adder = void (CodeCounts::*)(const Row& row);

  NameId MethodName(const model::Constants& constants, uint64_t method);
  Place PlaceOf(const Row& row);
  void AddMethod(const Row& row);
  void AddBranch(const Row& row);
  void AddLoop(const Row& row);
  void AddCase(const Row& row);
  void AddCall(const Row& row);
  void AddType(const Row& row);

  uint64_t stream_ = 0;
  std::vector<std::pair<NameId, NameId>> method_names_;  // By the chunk's ids; with descriptors.
};

}  // namespace tailfin::analysis
