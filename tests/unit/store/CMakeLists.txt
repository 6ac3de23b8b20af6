file(GLOB sources CONFIGURE_DEPENDS *.cpp)
tailfin_test(store_test SOURCES ${sources} LIBRARIES tailfin_store LABEL core)
