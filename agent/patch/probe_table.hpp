// The probes of this process, and which of them should be in place. For the link thread.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "agent/patch/loaded_modules.hpp"
#include "agent/patch/patch.hpp"
#include "agent/patch/probe.hpp"

namespace tailfin::agent {

class ProbeTable {
 public:
  bool HasPlanFor(const wire::LoadedModule& module) const;
  // Replaces what is wanted in these modules. Adds to `refusals` what it cannot prepare.
  void Adopt(const std::vector<wire::LoadedModule>& modules, wire::Plan& plan,
             const ForkLock& held);
  // Nothing is wanted any longer.
  void ForgetPlans(const ForkLock& held);

  // Makes the code of the loaded modules agree with the plans. It goes by the bytes that it finds,
  // so a module may have been unloaded and loaded again meanwhile.
  void Reconcile(std::vector<wire::Refusal>& refusals, const ForkLock& held);

 private:
  struct Site {
    Probe probe;
    std::optional<Patch> patch;  // Nothing if there was no room.
    std::string head;
    std::string name;
    bool is_wanted = false;
    bool may_be_applied = false;
  };
  struct Module {
    bool has_plan = false;
    bool is_loaded = false;
    std::multimap<uint64_t, Site*> sites;  // A file with no build id can change under its name.
  };

  Site* FindOrMakeSite(Module& module, uint64_t address, const wire::FunctionPlan& function);
  bool Bind(Site& site, const wire::FunctionPlan& function, const std::string& path);

  std::map<wire::LoadedModule, Module> modules_;
  std::set<std::string> signatures_;
  size_t site_count_ = 0;
  CodeSpace space_;
};

}  // namespace tailfin::agent
