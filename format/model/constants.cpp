#include "format/model/constants.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tailfin::model {
namespace {

Method NameByAddress(const Frame& frame, const NativeModule& module) {
  if (frame.native_module == kNone) return {.name = "[unknown]"};
  const std::string file = module.path.substr(module.path.rfind('/') + 1);
  return {.name = fmt::format("{}+{:#x}", file, frame.address),
          .native_module = frame.native_module};
}

}  // namespace

std::optional<size_t> EventType::FindField(std::string_view field_name) const {
  const auto found = std::find_if(fields.begin(), fields.end(),
                                  [&](const Field& field) { return field.name == field_name; });
  if (found == fields.end()) return std::nullopt;
  return found - fields.begin();
}

std::string Constants::MethodName(Id method) const {
  const Method& entry = methods[method];
  return entry.holder == kNone ? entry.name : classes[entry.holder].name + '.' + entry.name;
}

std::optional<Id> Constants::CountOf(FieldKind kind) const {
  switch (kind) {
    case FieldKind::kThread:
      return threads.count();
    case FieldKind::kStack:
      return stacks.count();
    case FieldKind::kClass:
      return classes.count();
    case FieldKind::kMethod:
      return methods.count();
    case FieldKind::kClassLoader:
      return class_loaders.count();
    case FieldKind::kModule:
      return modules.count();
    case FieldKind::kPackage:
      return packages.count();
    case FieldKind::kValue:
      return values.count();
    default:
      return std::nullopt;
  }
}

void Constants::ApplySymbols() {
  std::vector<Id> symbol_of(frames.count() + 1);
  for (Id symbol = 1; symbol <= symbols.count(); ++symbol)
    symbol_of[symbols[symbol].frame] = symbol;

  for (Id frame = 1; frame <= frames.count(); ++frame) {
    Frame& entry = frames[frame];
    if (entry.method != kNone) continue;
    entry.method = symbol_of[frame] != kNone
                       ? frames[symbols[symbol_of[frame]].frames.front()].method
                       : methods.Add(NameByAddress(entry, native_modules[entry.native_module]));
  }
  if (symbols.count() == 0) return;

  std::vector<Id> expanded;
  for (Id stack = 1; stack <= stacks.count(); ++stack) {
    expanded.clear();
    for (const Id frame : stacks[stack].frames) {
      const std::vector<Id>& inlined = symbols[symbol_of[frame]].frames;
      if (inlined.empty()) expanded.push_back(frame);
      expanded.insert(expanded.end(), inlined.begin(), inlined.end());
    }
    stacks[stack].frames = expanded;
  }
  symbols = {};
}

}  // namespace tailfin::model
