tailfin_test(scale_test
  SOURCES crowd_test.cpp restart_test.cpp ../core/recorder.cpp
  DEPENDS tailfin tailfind tailfin_agent emitter rogue)
