// Packages are left out of the comparison, so a class is found under a wrong package too.
#include "agent/jvm/instrument/near_names.hpp"

#include <algorithm>
#include <set>

#include "common/settings/edit_distance.hpp"
#include "common/settings/units.hpp"

namespace tailfin::jvm {
namespace {

constexpr size_t kMostClassesOpened = 8;
constexpr size_t kMostNames = 3;
constexpr size_t kLongestCompared = 100;

// Removes the last part from `name`, and gives it in lower case.
std::string TakeLastPart(std::string_view& name) {
  const size_t start = name.find_last_of(".$") + 1;
  std::string part = Lowercase(name.substr(start, kLongestCompared));
  name = name.substr(0, start == 0 ? 0 : start - 1);
  return part;
}

bool IsNear(size_t distance, std::string_view typed) {
  return !typed.empty() && distance <= 1 + typed.size() / 4;
}

}  // namespace

std::vector<std::string> NearNames(jvmtiEnv* jvmti, std::span<const LoadedClass> classes,
                                   std::string_view glob) {
  std::string letters(glob);
  std::erase(letters, '*');
  std::string_view rest = letters;
  const std::string last = TakeLastPart(rest);
  const std::string holder = TakeLastPart(rest);

  std::set<std::pair<size_t, std::string>> names;
  std::set<std::pair<size_t, const LoadedClass*>> holders;
  for (const LoadedClass& klass : classes) {
    std::string_view name = klass.name;
    const std::string simple = TakeLastPart(name);
    if (const size_t distance = settings::EditDistance(last, simple); IsNear(distance, last)) {
      // A typed method of a near class is the likelier reading.
      names.emplace(distance + (holder.empty() ? 0 : 2), klass.name);
    }
    if (const size_t distance = settings::EditDistance(holder, simple); IsNear(distance, holder)) {
      holders.emplace(distance, &klass);
      if (holders.size() > kMostClassesOpened) holders.erase(std::prev(holders.end()));
    }
  }
  for (const auto& [holder_distance, klass] : holders) {
    names.emplace(holder_distance + 1 + last.size() / 2, klass->name + ".*");
    for (const LoadedMethod& method : klass->Methods(jvmti)) {
      const size_t distance = settings::EditDistance(last, Lowercase(method.name));
      if (!IsNear(distance, last)) continue;
      names.emplace(holder_distance + distance, klass->name + '.' + method.name);
    }
  }

  std::vector<std::string> nearest;
  for (const auto& [distance, name] : names) {
    if (nearest.size() < kMostNames && name != glob) nearest.push_back(name);
  }
  return nearest;
}

}  // namespace tailfin::jvm
