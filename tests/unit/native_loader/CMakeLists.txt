tailfin_test(native_loader_test
  SOURCES native_loader_test.cpp
  LIBRARIES tailfin_attach
  DEPENDS stacks_programs)
