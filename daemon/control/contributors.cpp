#include "daemon/control/contributors.hpp"

#include "daemon/features/jdk_events/importer.hpp"
#include "daemon/features/patching/plan_service.hpp"
#include "daemon/ingest/namer.hpp"
#include "daemon/ingest/process_facts.hpp"

namespace tailfin::daemon {

std::vector<std::shared_ptr<Contributor>> MakeContributors(const StreamContext& context,
                                                           const symbols::TargetFiles& files) {
  // The namer comes last, since it names the frames that the others add.
  return {std::make_shared<ProcessFacts>(files, context.pidfd, context.memory),
          context.pulse,
          context.inspector,
          context.observer,
          std::make_shared<PlanService>(files),
          Importer::Make(context, files),
          std::make_shared<Namer>(files)};
}

}  // namespace tailfin::daemon
