tailfin_test(symbols_test
  SOURCES symbols_test.cpp unwind_test.cpp
  LIBRARIES tailfin_symbols
  DEPENDS stacks_programs)
