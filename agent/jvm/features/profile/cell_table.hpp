// The agent's side of format/wire/profile.hpp. Any thread may call it, and it asks the JVM nothing.
#pragma once

#include <mutex>
#include <span>
#include <string>
#include <unordered_map>

#include "agent/jvm/features/profile/counter_plan.hpp"

namespace tailfin::jvm {

class CellTable {
 public:
  explicit CellTable(wire::ProfileArea& area) : area_(area) {}

  wire::ProfileArea& area() const { return area_; }

  // Gives the first cell, or 0 if there is no room. The same code gets the same cells again.
  uint32_t AddMethod(const classfile::MemberReference& method, std::span<const PlannedCell> plan);

  // The method that a kSite calls, as its instruction names it. Empty for anything else.
  classfile::MemberReference CalledAt(uint32_t site) const;
  // Gives the cell of a class at a kSite, or the site itself if there is no room.
  uint32_t AddClass(uint32_t site, int32_t hash, std::string_view name,
                    const classfile::MemberReference& target);
  bool is_full() const { return is_full_; }

  // Of the entries, and the turns of loops, of all methods with this name.
  uint64_t Executions(std::string_view class_name, std::string_view method_name);

 private:
  bool IsSite(uint32_t cell) const;
  wire::NameOffset AddName(std::string_view texts);
  wire::NameOffset AddName(const classfile::MemberReference& method);

  wire::ProfileArea& area_;
  std::mutex mutex_;
  uint32_t used_ = 1;
  uint32_t name_bytes_ = 1;
  std::atomic<bool> is_full_{false};                              // Guards no data.
  std::unordered_map<std::string_view, wire::NameOffset> names_;  // The keys are in the area.
  // The first cells of methods, by a hash of their class and name.
  std::unordered_multimap<size_t, uint32_t> methods_;
};

}  // namespace tailfin::jvm
