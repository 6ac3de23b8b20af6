#include "tools/analysis/name_pattern.hpp"

#include "common/settings/pattern.hpp"

namespace tailfin::analysis {
namespace {

std::string WithDots(std::string_view name) {
  std::string dotted;
  for (size_t at = 0; at < name.size(); ++at) {
    const bool is_scope = name.substr(at, 2) == "::";
    dotted += is_scope || name[at] == '/' || name[at] == '#' ? '.' : name[at];
    at += is_scope ? 1 : 0;
  }
  return dotted;
}

// Leaves out the brackets that follow a name: parameters, template arguments and ABI tags. Those of
// `<init>`, `(anonymous namespace)` and `operator()` are the name.
std::string Without(std::string_view brackets, std::string_view name) {
  std::string rest;
  int depth = 0;
  for (const char c : name) {
    if (depth > 0) {
      depth += c == brackets[0] ? 1 : c == brackets[1] ? -1 : 0;
    } else if (c == brackets[0] && !rest.empty() && !rest.ends_with('.') &&
               !rest.ends_with("operator") && !rest.ends_with("operator<")) {
      depth = 1;
    } else {
      rest += c;
    }
  }
  return rest;
}

// Has only the kinds of brackets that the glob has, so that `Parser.*` fits `Parser<char>::parse`
// and not `sort<Parser::Less>`.
std::string SpeltLike(std::string_view glob, std::string name) {
  for (const std::string_view brackets : {"<>", "()", "[]"}) {
    if (name.find(brackets[0]) != std::string::npos && glob.find(brackets[0]) == std::string::npos)
      name = Without(brackets, name);
  }
  constexpr std::string_view kConst = " const";
  if (name.ends_with(kConst) && !glob.ends_with(kConst)) name.resize(name.size() - kConst.size());
  return name;
}

// The commas in `f(int, int)` and `map<K, V>` belong to the name.
size_t EndOfItem(std::string_view list) {
  int depth = 0;
  for (size_t at = 0; at < list.size(); ++at) {
    if (list[at] == '(' || list[at] == '<') ++depth;
    if (list[at] == ')' || list[at] == '>') --depth;
    if (list[at] == ',' && depth <= 0) return at;
  }
  return list.size();
}

}  // namespace

NamePattern::NamePattern(std::string_view text) {
  while (!text.empty()) {
    const size_t end = EndOfItem(text);
    std::string_view item = Trim(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
    const bool excludes = item.starts_with('!');
    item = Trim(item.substr(excludes ? 1 : 0));
    if (item.empty()) continue;
    if (!excludes) fit_of_all_ = 0;
    const std::string name = WithDots(item);
    globs_.push_back({"", name, excludes});
    if (const size_t colon = name.find(':'); colon != std::string::npos) {
      globs_.push_back({name.substr(0, colon) + '*', name.substr(colon + 1), excludes});
    }
  }
}

uint8_t NamePattern::FitOf(std::string_view name, std::string_view library) const {
  const std::string whole = WithDots(name);
  uint8_t fit = fit_of_all_;
  for (const Glob& glob : globs_) {
    if (!glob.library.empty() && !settings::MatchesGlob(glob.library, library)) continue;
    const std::string spelling = SpeltLike(glob.name, whole);
    const auto fits = [&](const char* scope) {
      return settings::MatchesGlob(scope + glob.name, spelling);
    };
    if (fits("") || fits("*.") || fits("*$")) {
      fit |= glob.excludes ? kExcluded : kIncluded;
    }
  }
  return fit;
}

bool NamePattern::Matches(std::string_view name, std::string_view library) const {
  return FitOf(name, library) == kIncluded;
}

std::vector<bool> NamePattern::MatchStacks(const CallTree& tree) const {
  std::vector<uint8_t> methods(tree.method_count());
  for (MethodId id = 1; id < tree.method_count(); ++id) {
    methods[id] = FitOf(tree.method(id).name, tree.method(id).library);
  }
  std::vector<uint8_t> fits(tree.node_count());
  std::vector<bool> matches(tree.node_count());
  for (NodeId node = 1; node < tree.node_count(); ++node) {
    fits[node] = fits[tree.parent(node)] | methods[tree.method_of(node)];
    matches[node] = fits[node] == kIncluded;
  }
  return matches;
}

}  // namespace tailfin::analysis
