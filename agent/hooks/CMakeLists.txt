file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX no_hooks)
# A sanitizer's runtime stands in the same place, and must see every call.
if(TAILFIN_SANITIZE)
  target_sources(tailfin_agent PRIVATE no_hooks.cpp)
  tailfin_only_lint(tailfin_hooks_lint ${sources})
  return()
endif()
target_sources(tailfin_agent PRIVATE ${sources})
# Some hooks must end in a tail call, which every build has to make as the released one does.
set_source_files_properties(${sources} TARGET_DIRECTORY tailfin_agent PROPERTIES
  COMPILE_OPTIONS "-Os;-foptimize-sibling-calls;-fno-stack-protector" SKIP_PRECOMPILE_HEADERS ON)
