file(GLOB jvm_sources CONFIGURE_DEPENDS *.cpp)
target_sources(tailfin_agent PRIVATE ${jvm_sources})
target_include_directories(tailfin_agent SYSTEM PRIVATE
  ${TAILFIN_JDK_INCLUDE} ${TAILFIN_JDK_INCLUDE}/linux)
