// Tells the agent of each longjmp, by which a signal handler may leave a write that it interrupted.
#include "agent/core/abandoned_writes.hpp"
#include "agent/platform/hook_table.hpp"
#include "agent/platform/processor.hpp"

namespace tailfin::agent {
namespace {

// They are not declared as never returning, or the compiler would make no tail call of them.
using NextJump = NextFunction<void(void* buffer, int value)>;
constinit NextJump next_longjmp{"longjmp"}, next_siglongjmp{"siglongjmp"};
constinit NextJump next_bsd_longjmp{"_longjmp"}, next_checked_longjmp{"__longjmp_chk"};

// Interpreters jump often, and hardly ever out of a write.
void JumpWith(NextJump& next, void* buffer, int value) {
  if (current_thread != nullptr && current_thread->IsWritingInAnyLane()) {
    MendWritesBeforeJump(TargetOfLongJump(reinterpret_cast<uintptr_t>(buffer)));
  }
  next(buffer, value);
}

}  // namespace

extern "C" void tailfin_longjmp(void* buffer, int value) { JumpWith(next_longjmp, buffer, value); }
TAILFIN_HOOK(longjmp, kAlways);

extern "C" void tailfin_siglongjmp(void* buffer, int value) {
  JumpWith(next_siglongjmp, buffer, value);
}
TAILFIN_HOOK(siglongjmp, kAlways);

extern "C" void tailfin_bsd_longjmp(void* buffer, int value) {
  JumpWith(next_bsd_longjmp, buffer, value);
}
TAILFIN_HOOK_AS("_longjmp", bsd_longjmp, kAlways);

// What all three become under _FORTIFY_SOURCE.
extern "C" void tailfin_checked_longjmp(void* buffer, int value) {
  JumpWith(next_checked_longjmp, buffer, value);
}
TAILFIN_HOOK_AS("__longjmp_chk", checked_longjmp, kAlways);

}  // namespace tailfin::agent
