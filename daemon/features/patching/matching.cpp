#include "daemon/features/patching/matching.hpp"

#include <algorithm>

#include "common/base/text.hpp"
#include "common/settings/edit_distance.hpp"
#include "common/settings/pattern.hpp"
#include "daemon/features/patching/hazards.hpp"

namespace tailfin::patching {
namespace {

constexpr size_t kMaxSuggestions = 3;
constexpr size_t kMaxComparedSize = 128;

}  // namespace

std::string_view WithoutVersion(std::string_view file_name) {
  const size_t version = file_name.find(".so.");
  return version == std::string_view::npos ? file_name : file_name.substr(0, version + 3);
}

bool LooksInto(const wire::FunctionGlob& glob, std::string_view file_name) {
  if (glob.library.empty()) {
    return glob.excludes || glob.name.find('*') == std::string_view::npos ||
           (!IsLibc(file_name) && !IsLoader(file_name) && !IsUnwinder(file_name));
  }
  return settings::MatchesGlob(glob.library, file_name) ||
         settings::MatchesGlob(glob.library, WithoutVersion(file_name));
}

std::string_view MatchedName(const wire::FunctionGlob& glob, const NamedFunction& function) {
  if (settings::MatchesGlob(glob.name, function.name)) return function.name;
  if (glob.name == function.symbol) return function.symbol;
  return settings::MatchesGlob(glob.name, function.plain_name) ? function.plain_name
                                                               : std::string_view();
}

NearNames::NearNames(std::string_view wanted)
    : glob_(wanted),
      wanted_(Lowercase(wanted.substr(0, std::min(wanted.find('('), kMaxComparedSize)))) {
  std::erase(wanted_, '*');
}

void NearNames::Rank(Ranking& ranking, size_t distance, std::string_view name) {
  ranking.emplace(distance, name);
  if (ranking.size() > kMaxSuggestions) ranking.erase(std::prev(ranking.end()));
}

void NearNames::ConsiderScopes(std::string_view name) {
  const std::string_view scopes = name.substr(0, std::min(name.find('('), kMaxComparedSize));
  for (size_t at = 0; (at = scopes.find("::", at)) != std::string_view::npos;) {
    at += 2;
    if (settings::MatchesGlob(glob_, name.substr(at))) {
      return Rank(qualified_, at, std::string(name.substr(0, at)) + glob_);
    }
  }
}

void NearNames::Consider(std::string_view name) {
  ConsiderScopes(name);
  if (name.size() > kMaxComparedSize || wanted_.empty()) return;
  const std::string whole = Lowercase(name);
  const std::string_view unscoped = std::string_view(whole).substr(whole.rfind(':') + 1);
  const size_t allowed = wanted_.size() / 4 + 1;
  size_t distance = SIZE_MAX;
  for (const std::string_view spelling : {std::string_view(whole), unscoped}) {
    if (spelling.size() + allowed < wanted_.size() || spelling.size() > wanted_.size() + allowed) {
      continue;
    }
    distance = std::min(distance, settings::EditDistance(wanted_, spelling));
  }
  if (distance > allowed) {
    if (wanted_.size() < 3 || whole.find(wanted_) == std::string::npos) return;
    distance = allowed + whole.size();
  }
  Rank(nearest_, distance, name);
}

std::string NearNames::List() const {
  std::string list;
  const Ranking& best = qualified_.empty() ? nearest_ : qualified_;
  size_t left = best.size();
  for (const auto& [distance, name] : best) {
    --left;
    list.append(Printable(name)).append(left == 0 ? "" : left == 1 ? " or " : ", ");
  }
  return list;
}

}  // namespace tailfin::patching
