tailfin_test(harm_test SOURCES hazards_test.cpp levels_test.cpp programs_test.cpp
  DEPENDS tailfin hazards host)
