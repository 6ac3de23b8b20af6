#include "format/jfr/type_preview.hpp"

#include <unordered_map>

#include "format/jfr/vocabulary.hpp"

namespace tailfin::jfr {
namespace {

constexpr size_t kMostElements = 16 << 10;

size_t CountElements(const Element& element) {
  size_t count = 1;
  for (const Element& child : element.children) count += CountElements(child);
  return count;
}

}  // namespace

void AddLaterTypes(const Element& later, Element& first) {
  std::unordered_map<std::string, std::string> id_by_name;
  for (const Element& type : first.children) id_by_name.emplace(type.Get("name"), type.Get("id"));
  Element added;
  for (const Element& type : later.children) {
    const auto [known, is_new] = id_by_name.emplace(type.Get("name"), type.Get("id"));
    if (is_new) added.children.push_back(type);
    // Nothing refers to an event type, so another of the same name can be left out alone.
    if (known->second != type.Get("id") && type.Get("superType") != kEventSuperType) return;
  }
  if (CountElements(first) + CountElements(added) > kMostElements) return;
  first.children.insert(first.children.end(), added.children.begin(), added.children.end());
}

}  // namespace tailfin::jfr
