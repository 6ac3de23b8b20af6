file(GLOB sources CONFIGURE_DEPENDS *.cpp)
# A sanitizer's runtime stands in the same place, and must see every call.
if(TAILFIN_SANITIZE)
  tailfin_only_lint(tailfin_hooks_lint ${sources})
  return()
endif()
tailfin_agent_library(tailfin_agent_hooks USES tailfin_agent_levels tailfin_sandbox)
# Some hooks must end in a tail call, which every build has to make as the released one does.
set_source_files_properties(${sources} PROPERTIES
  COMPILE_OPTIONS "-Os;-foptimize-sibling-calls;-fno-stack-protector" SKIP_PRECOMPILE_HEADERS ON)
