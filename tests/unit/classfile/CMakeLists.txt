tailfin_test(classfile_test
  SOURCES classfile_test.cpp round_trip.cpp
  LIBRARIES tailfin_classfile rapidcheck
  LABEL core)
