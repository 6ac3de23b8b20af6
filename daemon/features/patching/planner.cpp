#include "daemon/features/patching/planner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "common/base/text.hpp"
#include "common/settings/pattern.hpp"
#include "common/walk/native/unwind.hpp"
#include "daemon/features/patching/hazards.hpp"
#include "daemon/features/patching/matching.hpp"
#include "daemon/features/patching/places.hpp"
#include "format/wire/records.hpp"

namespace tailfin::patching {
namespace {

constexpr uint64_t kMaxFunctionSize = 16 << 20;
constexpr size_t kMaxGapSize = 15;
constexpr size_t kStubSize = 16;

// The names of one function.
using Aliases = std::span<const NamedFunction>;

Placement PlaceIn(const FunctionIndex& index, uint64_t address) {
  const symbols::Module& module = index.module();
  if (module.is_go()) return {"is in a Go module, whose runtime reads return addresses"};
  if (index.has_text_relocations()) return {"is in a module whose code the loader rewrites"};
  const walk::UnwindTable& table = module.unwind_table();
  const auto description = table.FindFunction(address);
  if (!description) return {"has no unwind table to say where its return address is"};
  if (description->begin != address) return {"begins inside another function"};
  if (walk::RuleAt(*description, address) != walk::kFramelessRule)
    return {"is not entered by a call"};
  const uint64_t size = description->end - address;
  if (size > kMaxFunctionSize) return {"is larger than 16 MiB"};

  size_t gap = 0;
  while (gap < kMaxGapSize && !table.FindFunction(description->end + gap)) ++gap;
  const std::string bytes = module.file().ReadLoaded(address, size + gap);
  if (bytes.size() < size) return {"cannot be read from its file"};
  const std::string_view view = bytes;
  Placement placement = FindPlaces({address, view.substr(0, size), view.substr(size)});
  for (const uint64_t exit : placement.exits) {
    const auto pointer = PointerOfStub(exit, module.file().ReadLoaded(exit, kStubSize));
    for (const std::string_view callee :
         {index.ImportAt(exit), index.ImportAt(pointer.value_or(0))}) {
      if (AsksWhoCalls(callee)) {
        return {fmt::format("ends by jumping to {}, which depends on its return address", callee)};
      }
    }
    const auto part = pointer ? std::nullopt : table.FindFunction(exit);
    if (part && walk::RuleAt(*part, exit) != walk::kFramelessRule) {
      const uint64_t part_size = std::min(part->end - part->begin, kMaxFunctionSize);
      HeedColdPart({part->begin, module.file().ReadLoaded(part->begin, part_size)}, address,
                   placement);
    }
  }
  return placement;
}

wire::ProbeRole RoleOf(std::string_view file_name, Aliases aliases) {
  const auto is_called = [&](std::string_view names) {
    return std::ranges::any_of(
        aliases, [&](const auto& alias) { return settings::MatchesPattern(names, alias.symbol); });
  };
  if (IsLoader(file_name) && is_called("_dl_debug_state")) return wire::ProbeRole::kLoader;
  if (IsLibc(file_name) && is_called("longjmp,__longjmp_chk")) return wire::ProbeRole::kLongJump;
  return wire::ProbeRole::kTrace;
}

class Planner {
 public:
  Planner(const wire::PlanRequest& request, const std::vector<SearchedModule>& modules)
      : request_(request), modules_(modules) {
    for (size_t pattern = 0; pattern < request.patterns.size(); ++pattern) {
      for (const wire::FunctionGlob& glob : wire::SplitFunctionPattern(request.patterns[pattern])) {
        if (request.is_jvm == 0 || glob.excludes || !glob.library.empty()) {
          items_.push_back({glob, pattern});
        }
      }
    }
  }

  wire::Plan Run() {
    for (uint32_t module = 0; module < modules_.size(); ++module) Search(module);
    if (matches_ > wire::kMaxTracedFunctions) {
      plan_ = {};
      plan_.outcomes.push_back(
          {"", fmt::format("the pattern matches {} functions, and the limit is {}; narrow it",
                           matches_, wire::kMaxTracedFunctions)});
    }
    for (const Item& item : items_) {
      if (item.excludes) continue;
      if (item.has_matched) plan_.outcomes.push_back({std::string(item.text), ""});
      if (!item.has_matched && request_.has_all_modules != 0) Explain(item);
    }
    return std::move(plan_);
  }

 private:
  struct Item : wire::FunctionGlob {
    size_t pattern = 0;
    bool has_matched = false;
  };

  void Search(uint32_t module) {
    const auto& [file_name, index] = modules_[module];
    if (!index) return;
    std::vector<Item*> items;
    for (Item& item : items_) {
      if (LooksInto(item, file_name)) items.push_back(&item);
    }
    const bool is_runtime = IsLoader(file_name) || IsLibc(file_name);
    for (Aliases rest = index->functions(); !rest.empty();) {
      size_t count = 1;
      while (count < rest.size() && rest[count].address == rest[0].address) ++count;
      const Aliases aliases = rest.first(count);
      rest = rest.subspan(count);
      const std::string_view name = Choose(items, aliases);
      if (!name.empty()) Trace(module, aliases, name);
      const auto role = is_runtime ? RoleOf(file_name, aliases) : wire::ProbeRole::kTrace;
      if (role != wire::ProbeRole::kTrace) Add(module, aliases[0], aliases[0].name, role);
    }
  }

  // The name under which a pattern asks for the function; empty if none does.
  static std::string_view Choose(const std::vector<Item*>& items, Aliases aliases) {
    const auto match = [&](const Item* item) {
      std::string_view name;
      for (size_t at = 0; at < aliases.size() && name.empty(); ++at) {
        name = MatchedName(*item, aliases[at]);
      }
      return name;
    };
    std::string_view chosen;
    for (Item* const item : items) {
      const std::string_view name = item->excludes ? "" : match(item);
      if (name.empty()) continue;
      item->has_matched = true;
      const auto excludes = [&](const Item* other) {
        return other->excludes && other->pattern == item->pattern && !match(other).empty();
      };
      if (chosen.empty() && std::ranges::none_of(items, excludes)) chosen = name;
    }
    return chosen;
  }

  void Trace(uint32_t module, Aliases aliases, std::string_view name) {
    if (++matches_ > wire::kMaxTracedFunctions) return;
    for (const NamedFunction& alias : aliases) {
      const std::string_view hazard = HazardOf(modules_[module].file_name, alias.symbol);
      if (!hazard.empty()) return Refuse(name, hazard);
    }
    Add(module, aliases[0], name, wire::ProbeRole::kTrace);
  }

  void Add(uint32_t module, const NamedFunction& function, std::string_view name,
           wire::ProbeRole role) {
    const FunctionIndex& index = *modules_[module].index;
    Placement placement = PlaceIn(index, function.address);
    if (!placement.refusal.empty()) {
      if (role == wire::ProbeRole::kTrace) Refuse(name, placement.refusal);
      return;
    }
    // A compiler's own copy of a function, such as "name.isra.0", takes other arguments.
    const bool has_signature = request_.wants_signatures != 0 && role == wire::ProbeRole::kTrace &&
                               function.symbol.find('.') == std::string_view::npos;
    plan_.functions.push_back({module, function.address, role,
                               std::string(name.substr(0, wire::kMaxNameSize)),
                               std::move(placement.head), std::move(placement.places),
                               has_signature ? index.SignatureAt(function.address) : ""});
  }

  void Refuse(std::string_view name, std::string_view reason) {
    plan_.refusals.push_back(
        {std::string(name.substr(0, wire::kMaxNameSize)), std::string(reason)});
  }

  void Explain(const wire::FunctionGlob& glob) {
    NearNames functions(glob.name), libraries(glob.library);
    bool has_library = false;
    for (const auto& [file_name, index] : modules_) {
      libraries.Consider(WithoutVersion(file_name));
      if (!LooksInto(glob, file_name)) continue;
      has_library = true;
      if (!index) continue;
      for (const NamedFunction& function : index->functions()) {
        functions.Consider(function.plain_name.empty() ? function.name : function.plain_name);
      }
    }
    const std::string item = Printable(glob.text);
    if (const size_t slash = glob.library.rfind('/'); slash != std::string_view::npos) {
      plan_.outcomes.push_back(
          {std::string(glob.text),
           fmt::format("'{}' names a path; give the file's name alone, as in {}:{}", item,
                       Printable(glob.library.substr(slash + 1)), Printable(glob.name))});
    } else if (!has_library) {
      const std::string near = libraries.List();
      plan_.notices.push_back(fmt::format("'{}' waits for {} to be loaded{}", item,
                                          Printable(glob.library),
                                          near.empty() ? "" : "; or did you mean " + near + "?"));
    } else if (const auto hazard = HazardOf("libc.so", glob.name); !hazard.empty()) {
      Refuse(glob.name, hazard);  // libc chooses among versions of these, under other names.
    } else {
      const std::string near = functions.List();
      plan_.outcomes.push_back(
          {std::string(glob.text),
           fmt::format("'{}' matches no function; {}", item,
                       near.empty() ? "it may be inlined or stripped, and for a library that is "
                                      "loaded later give libx.so:name"
                                    : "did you mean " + near + "?")});
    }
  }

  const wire::PlanRequest& request_;
  const std::vector<SearchedModule>& modules_;
  std::vector<Item> items_;
  size_t matches_ = 0;
  wire::Plan plan_;
};

}  // namespace

wire::Plan MakePlan(const wire::PlanRequest& request, const std::vector<SearchedModule>& modules) {
  return Planner(request, modules).Run();
}

}  // namespace tailfin::patching
