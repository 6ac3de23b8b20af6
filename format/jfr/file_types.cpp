#include "format/jfr/file_types.hpp"

#include "format/jfr/jdk_types.hpp"
#include "format/model/type_facts.hpp"

namespace tailfin::jfr {
namespace {

// Well below what our reader takes, and ten times what the JDK declares.
constexpr size_t kMostLentElements = 64 << 10;

// Gives the number of elements.
template <class Translate>
size_t TranslateIds(Element& element, const Translate& translate) {
  for (auto& [key, value] : element.attributes) {
    if (key == "class") value = translate(value);
  }
  size_t count = 1;
  for (Element& child : element.children) count += TranslateIds(child, translate);
  return count;
}

}  // namespace

FileTypes::Ids& FileTypes::IdsOf(const std::string& description, uint64_t wanted) {
  Ids& ids = ids_[description];
  if (ids.id == 0) {
    const bool is_legal = wanted > kCheckpointRecord && wanted <= INT32_MAX;
    ids.id = is_legal ? wanted : next_id_++;
    while (!taken_.insert(ids.id).second) ids.id = next_id_++;
  }
  return ids;
}

FileTypes::Ids& FileTypes::IdsOfEvent(const std::string& name, uint64_t wanted) {
  Ids& ids = IdsOf("event " + name, wanted);
  event_names_.try_emplace(ids.id, name);
  return ids;
}

const std::string* FileTypes::EventNameOf(uint64_t id) const {
  const auto found = event_names_.find(id);
  return found != event_names_.end() ? &found->second : nullptr;
}

std::vector<uint64_t> FileTypes::EventIds() const {
  std::vector<uint64_t> ids;
  ids.reserve(event_names_.size());
  for (const auto& [id, name] : event_names_) ids.push_back(id);
  return ids;
}

const model::EventType* FileTypes::FindLayout(const std::string& name) const {
  const auto found = layouts_.find(name);
  return found != layouts_.end() ? &found->second : nullptr;
}

const model::EventType& FileTypes::AddLayout(const std::string& name, model::EventType layout) {
  std::erase_if(layout.settings, model::IsFact);
  return layouts_.try_emplace(name, std::move(layout)).first->second;
}

// `jfr view` and `jfr print` match the last part of a name, so that must differ.
const std::string& FileTypes::CompanionName(const std::string& public_name,
                                            const std::string& description) {
  const std::string stem = "tailfin." + public_name.substr(public_name.rfind('.') + 1) + "Details";
  std::map<std::string, std::string>& names = companion_names_[stem];
  const auto [entry, is_new] = names.try_emplace(description, stem);
  if (is_new && names.size() > 1) entry->second += std::to_string(names.size());
  return entry->second;
}

const model::Declaration* FileTypes::Recall(std::string_view name) const {
  const auto found = declarations_.find(name);
  return found != declarations_.end() ? &found->second : FindJdkStruct(name);
}

void FileTypes::RememberDescriptions(const Element& metadata) {
  for (const Element& type : metadata.children) described_.try_emplace(type.Get("id"), type);
}

// A chunk has one type of each name. So a lent type refers to the chunk's own structure or
// annotation where there is one; it has no events there, which could tell the difference.
void FileTypes::Lend(const std::vector<uint64_t>& ids, Element& metadata) const {
  std::unordered_map<std::string, std::string> id_by_name;
  for (const Element& type : metadata.children)
    id_by_name.emplace(type.Get("name"), type.Get("id"));
  std::vector<const Element*> waiting;
  const auto need = [&](const std::string& id) {
    const Element& type = described_.at(id);
    const auto [entry, is_new] = id_by_name.emplace(type.Get("name"), id);
    if (is_new) waiting.push_back(&type);
    return entry->second;
  };
  size_t elements = 0;
  for (const uint64_t id : ids) {
    if (elements > kMostLentElements) break;
    need(std::to_string(id));
    while (!waiting.empty()) {
      Element type = *waiting.back();
      waiting.pop_back();
      elements += TranslateIds(type, need);
      metadata.children.push_back(std::move(type));
    }
  }
}

}  // namespace tailfin::jfr
