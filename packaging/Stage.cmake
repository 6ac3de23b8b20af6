# CPack runs this on its copy of the install, before it packs that.
cmake_policy(VERSION 3.22)
if(CPACK_GENERATOR STREQUAL DEB)
  include(${CMAKE_CURRENT_LIST_DIR}/debian/Stage.cmake)
else()
  include(${CMAKE_CURRENT_LIST_DIR}/Bundle.cmake)
endif()
