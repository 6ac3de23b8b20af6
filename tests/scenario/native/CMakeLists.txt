tailfin_test(native_test
  SOURCES attach_test.cpp stack_test.cpp
  DEPENDS tailfin tailfind tailfin_agent stacks_programs stacks_events
  ALONE *ThatPerfFinds*)
