#include "daemon/features/patching/hazards.hpp"

#include "common/settings/pattern.hpp"

namespace tailfin::patching {
namespace {

// The lists leave out leading underscores.
constexpr std::string_view kReturnsTwice =
    "setjmp,sigsetjmp,savectx,vfork,libc_vfork,getcontext,clone,clone3,GI___clone*";
constexpr std::string_view kSwitchesStacks =
    "longjmp,siglongjmp,longjmp_chk,libc_longjmp,libc_siglongjmp,longjmp_cancel,swapcontext,"
    "setcontext,start_context,morestack*,jump_fcontext,ontop_fcontext";
constexpr std::string_view kUnwinds = "Unwind_*,uw_*,unw_*,gxx_personality_v0,gcc_personality_v0";
constexpr std::string_view kAsksWhoCalls =
    "dlopen,dlmopen,dlsym,dlvsym,dl_iterate_phdr,mcount,fentry__,x86_*thunk*";
// While it records a call, or in its signal handler.
constexpr std::string_view kAgentCallsInLibc =
    "errno_location,syscall,clock_gettime,prctl,getpid,gettid,tgkill,getauxval,mmap,mmap64,"
    "pthread_self,pthread_sigmask,pthread_setspecific,sigfillset,sigdelset,dl_find_object,"
    "memcpy*,mempcpy*,memmove*,memset*,memcmp*,memchr*,bcmp,strlen*";

bool IsIn(std::string_view list, std::string_view symbol) {
  symbol.remove_prefix(std::min(symbol.find_first_not_of('_'), symbol.size()));
  return settings::MatchesPattern(list, symbol);
}

}  // namespace

bool IsLibc(std::string_view file_name) {
  return settings::MatchesPattern(
      "libc.so*,libc-2*,libpthread.so*,libpthread-2*,libdl.so*,libdl-2*", file_name);
}

bool IsLoader(std::string_view file_name) {
  return settings::MatchesPattern("ld-linux*,ld-2*,ld.so", file_name);
}

bool IsUnwinder(std::string_view file_name) {
  return settings::MatchesPattern("libgcc_s.*,libunwind*", file_name);
}

bool AsksWhoCalls(std::string_view symbol) { return IsIn(kAsksWhoCalls, symbol); }

std::string_view HazardOf(std::string_view file_name, std::string_view symbol) {
  if (IsLoader(file_name)) return "is part of the loader";
  if (IsIn(kReturnsTwice, symbol)) return "returns twice";
  if (IsIn(kSwitchesStacks, symbol)) return "switches stacks";
  if (IsIn(kUnwinds, symbol) || IsUnwinder(file_name)) return "is part of the unwinder";
  if (AsksWhoCalls(symbol)) return "depends on its return address";
  if (IsLibc(file_name) && IsIn(kAgentCallsInLibc, symbol)) return "is called by the agent itself";
  return {};
}

}  // namespace tailfin::patching
