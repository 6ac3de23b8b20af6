// The one list of the agent's parts. Configure, Tick, Stop and Join all reach them in this order.
#include "agent/core/agent.hpp"
#include "agent/core/traced_methods.hpp"
#include "agent/core/unmatched_threads.hpp"
#include "agent/crash/fatal_signal.hpp"
#include "agent/levels/late_modules.hpp"
#include "agent/levels/level.hpp"
#include "agent/native/features/heap/heap_hooks.hpp"
#include "agent/native/features/locks/lock_hooks.hpp"
#include "agent/native/native_stack.hpp"
#include "agent/patch/tracer.hpp"
#include "agent/platform/hook_table.hpp"
#include "agent/sampling/sampler.hpp"

#ifndef TAILFIN_API_ONLY
#include "agent/jvm/features/events/events.hpp"
#include "agent/jvm/features/exceptions/exceptions.hpp"
#include "agent/jvm/features/heap/heap_sampler.hpp"
#include "agent/jvm/features/inspection/inspection.hpp"
#include "agent/jvm/features/locks/lock_events.hpp"
#include "agent/jvm/features/profile/profiler.hpp"
#include "agent/jvm/features/runtime/flight_recorder.hpp"
#include "agent/jvm/features/runtime/runtime_events.hpp"
#include "agent/jvm/features/trace/tracer.hpp"
#include "agent/jvm/features/waits/waiting_stacks.hpp"
#include "agent/jvm/vm/launch_hook.hpp"
#include "agent/jvm/vm/vm_events.hpp"
#endif

namespace tailfin::agent {
namespace {

[[gnu::constructor]] void LoadAgent() {
  FindNextFunctions();
  InstallNativeWalkers();

  // This comes before the tracers, so that their methods get their roles as they are defined.
  AddComponent(TracedMethods());
  AddComponent(UnmatchedThreadsWarning());
  AddComponent(LateModuleHooks());
  AddComponent(NativeHeapSampler());
  AddComponent(NativeLockEvents());
  AddComponent(NativeTracer());

#ifndef TAILFIN_API_ONLY
  jvm::HookJvmCreation();
  AddComponent(jvm::JvmReporter());
  // The JVM hands a class to those that rewrite it in the order in which they made their JVMTI
  // environments. The profiler must be first, because it reports the original bytecode indexes.
  // The other features do not depend on their order.
  jvm::AddFeature(jvm::JavaProfiler());
  jvm::AddFeature(jvm::JavaTracer());
  jvm::AddFeature(jvm::RuntimeEvents());
  jvm::AddFeature(jvm::JdkEvents());
  jvm::AddFeature(jvm::JavaLockEvents());
  jvm::AddFeature(jvm::Inspector());
  jvm::AddFeature(jvm::WaitingStacks());
  jvm::AddFeature(jvm::JavaExceptions());
  jvm::AddFeature(jvm::JavaHeapSampler());
  jvm::AddFeature(jvm::ApplicationEvents());
#endif

  // The crash handler decides whether threads get signal stacks, which the sampler hands out. The
  // sampler is last, so that its first sample finds every other part configured.
  AddComponent(CrashHandler());
  AddComponent(SamplerComponent());

  StartWithProgram();
}

}  // namespace
}  // namespace tailfin::agent
