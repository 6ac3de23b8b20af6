#include "agent/patch/probe_table.hpp"

#include "agent/patch/hooks.hpp"
#include "agent/patch/return_sites.hpp"

namespace tailfin::agent {
namespace {

// Sites are kept for ever, and a library that is loaded at a new address needs new ones.
constexpr size_t kMaxSites = 4 * wire::kMaxTracedFunctions;

}  // namespace

bool ProbeTable::HasPlanFor(const wire::LoadedModule& module) const {
  const auto found = modules_.find(module);
  return found != modules_.end() && found->second.has_plan;
}

void ProbeTable::ForgetPlans(const ForkLock& /*held*/) {
  for (auto& [identity, module] : modules_) {
    module.has_plan = false;
    for (const auto& [address, site] : module.sites) site->is_wanted = false;
  }
}

void ProbeTable::Adopt(const std::vector<wire::LoadedModule>& modules, wire::Plan& plan,
                       const ForkLock& held) {
  if (!plan.functions.empty()) space_.SetHostMovesBreak(AnyModuleMovesBreak(held));
  for (const wire::LoadedModule& identity : modules) {
    Module& module = modules_[identity];
    module.has_plan = true;
    for (const auto& [address, site] : module.sites) site->is_wanted = false;
  }
  for (const wire::FunctionPlan& function : plan.functions) {
    if (function.module >= modules.size()) continue;
    const wire::LoadedModule& identity = modules[function.module];
    Site* const site =
        FindOrMakeSite(modules_[identity], identity.bias + function.address, function);
    if (site != nullptr && site->patch && Bind(*site, function, identity.path)) {
      site->is_wanted = true;
    } else if (function.role == wire::ProbeRole::kTrace) {
      plan.refusals.push_back({function.name, "has no free executable memory within its reach"});
    }
  }
}

ProbeTable::Site* ProbeTable::FindOrMakeSite(Module& module, uint64_t address,
                                             const wire::FunctionPlan& function) {
  for (auto [at, end] = module.sites.equal_range(address); at != end; ++at) {
    if (at->second->head == function.head) return at->second;
  }
  if (site_count_ == kMaxSites || !MapReturnSites()) return nullptr;
  ++site_count_;
  auto* const site = new Site;
  site->patch = Patch::Prepare(function, address, tailfin_entry_hook, &site->probe, space_);
  site->head = function.head;
  site->probe.resumption = site->patch ? site->patch->resumption() : 0;
  site->probe.role = function.role;
  site->probe.function = address;
  return module.sites.emplace(address, site)->second;
}

bool ProbeTable::Bind(Site& site, const wire::FunctionPlan& function, const std::string& path) {
  site.name = function.name;
  if (function.role != wire::ProbeRole::kTrace) return true;
  TracedMethod* const method =
      DefineTracedMethod({settings::Language::kNative, path, function.name});
  if (method == nullptr) return false;
  char result = function.signature.empty() ? char{wire::kUnknownValue} : function.signature[0];
  // An open call does not say which overload it is.
  const Probe* const other = method->probe;
  if (other != nullptr && other != &site.probe && other->result_kind != result) {
    result = wire::kUnknownValue;
  }
  site.probe.result_kind = result;
  site.probe.signature = signatures_.insert(function.signature).first->c_str();
  method->probe = &site.probe;
  site.probe.method = method;
  return true;
}

void ProbeTable::Reconcile(std::vector<wire::Refusal>& refusals, const ForkLock& held) {
  for (auto& [identity, module] : modules_) module.is_loaded = false;
  ForEachModule(held, [&](const wire::LoadedModule& identity, int protection) {
    const auto found = modules_.find(identity);
    if (found == modules_.end()) return;
    found->second.is_loaded = true;
    for (const auto& [address, site] : found->second.sites) {
      if (!site->patch || (!site->is_wanted && !site->may_be_applied)) continue;
      const Patch& patch = *site->patch;
      const Patch::State state = patch.Inspect();
      site->may_be_applied = state == Patch::State::kApplied;
      if (site->may_be_applied == site->is_wanted) continue;
      if (state != Patch::State::kForeign && patch.Set(site->is_wanted, protection)) {
        site->may_be_applied = site->is_wanted;
      } else if (std::exchange(site->is_wanted, false) &&
                 site->probe.role == wire::ProbeRole::kTrace) {
        refusals.push_back({site->name, state == Patch::State::kForeign
                                            ? "differs from its file, as under a debugger"
                                            : "is in memory that cannot be made writable"});
      }
    }
  });
  for (auto at = modules_.begin(); at != modules_.end();) {
    Module& module = at->second;
    if (!module.is_loaded) {
      for (const auto& [address, site] : module.sites) site->may_be_applied = false;
      // Its file may be another by the time it is loaded again.
      if (at->first.build_id.empty()) module.has_plan = false;
    }
    at = module.is_loaded || !module.sites.empty() ? std::next(at) : modules_.erase(at);
  }
}

}  // namespace tailfin::agent
