file(GLOB classfile_sources CONFIGURE_DEPENDS *.cpp)
add_library(tailfin_classfile STATIC ${classfile_sources})
set_target_properties(tailfin_classfile PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(tailfin_classfile PRIVATE
  -fno-exceptions -fno-plt -ffunction-sections -fdata-sections)
if(NOT TAILFIN_SANITIZE)
  target_compile_options(tailfin_classfile PRIVATE -Os)  # Every recorded process maps this code.
endif()
target_link_libraries(tailfin_agent PRIVATE $<BUILD_INTERFACE:tailfin_classfile>)
