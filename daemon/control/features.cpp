#include "daemon/control/features.hpp"

#include "daemon/features/calls/traced_calls.hpp"
#include "daemon/features/jdk_events/importer.hpp"
#include "daemon/features/leaks/linked_allocator.hpp"
#include "daemon/features/leaks/live_objects.hpp"
#include "daemon/features/naming/namer.hpp"
#include "daemon/features/patching/plan_service.hpp"
#include "daemon/features/process_facts/process_facts.hpp"
#include "daemon/features/profile/profile_reader.hpp"
#include "daemon/features/thread_dumps/thread_dumps.hpp"
#include "daemon/features/triggers/triggers.hpp"

namespace tailfin::daemon {

Contributors MakeFeatures(const StreamContext& context, std::shared_ptr<Contributor> observer) {
  Contributors features{
      MakeProcessFacts(context),          // tailfin.ProcessUsage, and how the process ended
      MakeTriggers(context),              // --trigger, and snapshots of crashes
      std::move(observer),                // samples from outside
      MakeThreadDumps(context),           // tailfin.ThreadDump, for dumps and snapshots
      MakePlanService(context),           // where a native probe can go
      MakeTracedCalls(context),           // --trace
      MakeLiveObjects(context),           // --leaks
      MakeLinkedAllocatorCheck(context),  // what --alloc and --leaks cannot see
      MakeProfileReader(context),         // --profile
      MakeJdkEventImporter(context),      // --jdk-events
      MakeNamer(context),  // It comes last, since it names the frames that others add.
  };
  std::erase(features, nullptr);
  return features;
}

}  // namespace tailfin::daemon
