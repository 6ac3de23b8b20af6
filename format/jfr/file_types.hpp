// What lasts from chunk to chunk of a file that is being written. The JDK carries types and
// constants over into the next chunk, so a type id or a key must never get a second meaning.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "format/jfr/element.hpp"
#include "format/model/constants.hpp"

namespace tailfin::jfr {

class FileTypes {
 public:
  // Above the JDK's own, and still two bytes.
  static constexpr uint64_t kFirstOwnId = 12000;

  struct Ids {
    uint64_t id = 0;
    uint64_t last_key = 0;
    std::unordered_map<size_t, uint64_t> key_of_identity = {};  // By its hash.
  };

  // The same for the same `description`, and `wanted` if that is free.
  Ids& IdsOf(const std::string& description, uint64_t wanted = 0);
  // An event's name has one id.
  Ids& IdsOfEvent(const std::string& name, uint64_t wanted = 0);
  // Null unless IdsOfEvent has given that id.
  const std::string* EventNameOf(uint64_t id) const;

  // Null if `name` has no public layout yet. See companion.hpp.
  const model::EventType* FindLayout(const std::string& name) const;
  const model::EventType& AddLayout(const std::string& name, model::EventType layout);
  // The name of the companion type that has this description.
  const std::string& CompanionName(const std::string& public_name, const std::string& description);

  // A layout may need a declaration in a chunk that lacks it.
  void Remember(const model::Declaration& type) { declarations_.try_emplace(type.name, type); }
  const model::Declaration* Recall(std::string_view name) const;

  // Both take an element "metadata".
  void RememberDescriptions(const Element& metadata);
  // Adds those event types of `ids` that it lacks, and all that they need.
  void Lend(const std::vector<uint64_t>& ids, Element& metadata) const;
  bool IsDescribed(uint64_t id) const { return described_.contains(std::to_string(id)); }
  // The ids of all event types but the companions.
  std::vector<uint64_t> EventIds() const;

 private:
  std::unordered_map<std::string, Ids> ids_;
  std::unordered_set<uint64_t> taken_;
  uint64_t next_id_ = kFirstOwnId;
  std::map<uint64_t, std::string> event_names_;
  std::map<std::string, model::EventType> layouts_;
  std::map<std::string, std::map<std::string, std::string>> companion_names_;
  std::map<std::string, model::Declaration, std::less<>> declarations_;
  std::unordered_map<std::string, Element> described_;  // By id.
};

}  // namespace tailfin::jfr
