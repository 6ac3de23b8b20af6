#include "agent/levels/late_modules.hpp"

#include "agent/platform/hook_table.hpp"

namespace tailfin::agent {
namespace {

class LateModules final : public Component {
 public:
  void Configure(const settings::Settings& /*settings*/) override {}
  void Stop() override {}
  void Tick() override {
    if (++ticks_ % 8 == 0) RefreshImports();
  }

 private:
  uint32_t ticks_ = 0;
};

constinit LateModules late_modules;

}  // namespace

Component& LateModuleHooks() { return late_modules; }

}  // namespace tailfin::agent
