#include "common/process/symbols/generated_names.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

namespace tailfin::symbols {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// Takes a ":12" from the end.
std::optional<int32_t> TakeNumber(std::string_view& text) {
  const size_t colon = text.rfind(':');
  int32_t number = 0;
  if (colon == kNowhere) return std::nullopt;
  const auto [end, error] = std::from_chars(text.begin() + colon + 1, text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  text = text.substr(0, colon);
  return number;
}

// "express.lib.router" for ".../node_modules/express/lib/router/index.js".
std::string ModuleOfScript(std::string_view path) {
  constexpr std::string_view kPackages = "/node_modules/", kIndex = "/index";
  if (const size_t dot = path.rfind('.'); dot != kNowhere && path.find('/', dot) == kNowhere)
    path = path.substr(0, dot);
  if (path.ends_with(kIndex)) path.remove_suffix(kIndex.size());
  const size_t packages = path.rfind(kPackages);
  std::string name(packages != kNowhere        ? path.substr(packages + kPackages.size())
                   : path.starts_with("node:") ? path
                                               : path.substr(path.rfind('/') + 1));
  std::ranges::replace(name, '/', '.');
  return name;
}

}  // namespace

SourceFrame ParseGeneratedName(std::string_view name) {
  const std::string_view tag = name.substr(0, name.find(':'));
  if (tag.size() == name.size() ||
      (tag != "JS" && tag != "LazyCompile" && tag != "Function" && tag != "InterpretedFunction" &&
       tag != "Script" && tag != "Eval")) {
    return {std::string(name)};
  }
  std::string_view rest = name.substr(tag.size() + 1);
  rest.remove_prefix(std::min(rest.find_first_not_of("~^+*'"), rest.size()));
  std::optional<int32_t> line = TakeNumber(rest);
  if (const auto before_column = TakeNumber(rest)) line = before_column;
  // A getter's name has a space, and so may a path.
  const size_t space = std::min({rest.find(" /"), rest.find(" file:"), rest.rfind(' ')});
  std::string function(rest.substr(0, space));
  const std::string_view file = space != kNowhere ? rest.substr(space + 1) : "";
  if (function.empty()) function = "(anonymous:" + std::to_string(line.value_or(0)) + ')';
  return {file.empty() ? function : ModuleOfScript(file) + '.' + function, std::string(file),
          line.value_or(-1), Language::kJavaScript};
}

}  // namespace tailfin::symbols
