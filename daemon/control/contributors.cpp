#include "daemon/control/contributors.hpp"

#include "daemon/ingest/process_facts.hpp"

namespace tailfin::daemon {

std::vector<std::shared_ptr<Contributor>> MakeContributors(const StreamContext& context) {
  return {std::make_shared<ProcessFacts>(context.pid, context.pidfd)};
}

}  // namespace tailfin::daemon
