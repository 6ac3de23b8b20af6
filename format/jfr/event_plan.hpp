// How the events of each of a chunk's types are written: as they are, or with a companion.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "format/jfr/type_catalog.hpp"

namespace tailfin::jfr {

// The events of one name in a chunk.
struct EventRun {
  const OutputType* type = nullptr;  // The public one.
  bool has_companions = false;
  // The last companion, if further events may repeat it, and the bytes of its unshared fields.
  const OutputType* companion = nullptr;
  std::string own_fields;
};

struct EventPlan {
  // What a field of the public type is filled from.
  struct Source {
    std::optional<size_t> column;       // Without one it is blank.
    std::optional<size_t> member = {};  // The column is only this field of a structure.
  };

  EventRun* run = nullptr;
  std::vector<Source> sources;

  const OutputType* companion = nullptr;
  std::vector<size_t> columns;     // For each of the companion's fields but the last.
  std::vector<size_t> own_fields;  // Those that the public type does not share.
  bool may_repeat = true;

  bool is_cpu_sample = false;
  std::optional<size_t> cpu_time_column;
  bool needs_stack = false;  // Other tools drop such an event if it has no stack or thread.
  std::optional<size_t> type_id_column;  // Of jdk.ActiveSetting.
};

class EventPlanner {
 public:
  EventPlanner(const model::Chunk& chunk, FileTypes& file, TypeCatalog& catalog);

  const EventPlan& PlanFor(model::Id type) {
    if (!plans_[type]) plans_[type] = MakePlan(constants_.types[type]);
    return *plans_[type];
  }

  // The public type of a name that FindJdkType knows, for events that the writer adds.
  const OutputType& PublicJdkType(std::string_view name);

 private:
  using Variants = std::vector<const model::EventType*>;

  EventPlan MakePlan(const model::EventType& type);
  EventRun& RunOf(const std::string& name);
  const model::EventType& ChooseLayout(const std::string& name, const Variants& variants);
  bool IsOurs(const model::EventType& type) const;
  OutputType& AddCompanion(const model::EventType& type, EventDeclaration whole,
                           const OutputType& public_type);
  static void MatchFields(const model::EventType& type, OutputType& companion, EventPlan& plan);

  const model::Constants& constants_;
  bool is_our_process_;
  FileTypes& file_;
  TypeCatalog& catalog_;
  std::map<std::string, Variants> variants_;  // By declared name.
  std::map<std::string, EventRun> runs_;
  std::vector<std::optional<EventPlan>> plans_;
};

}  // namespace tailfin::jfr
