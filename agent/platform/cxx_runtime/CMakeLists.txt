if(TAILFIN_SANITIZE)
  tailfin_only_lint(tailfin_runtime_lint cxx_runtime.cpp)
  return()
endif()
tailfin_agent_library(tailfin_agent_cxx_runtime USES tailfin_agent_platform)
foreach(name
    __cxa_allocate_exception __cxa_free_exception
    __cxa_allocate_dependent_exception __cxa_free_dependent_exception
    _ZN9__gnu_cxx27__verbose_terminate_handlerEv)
  target_link_options(tailfin_agent PRIVATE
    LINKER:--wrap=${name},--defsym=__wrap_${name}=tailfin_never_throw)
endforeach()
