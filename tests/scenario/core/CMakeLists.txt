tailfin_test(core_scenarios LABEL core
  SOURCES api_test.cpp commands_test.cpp operations_test.cpp recorder.cpp repository_test.cpp survival_test.cpp
          users_test.cpp
  DEPENDS tailfin emitter c_emitter rogue)
tailfin_full_size(core_scenarios Survival.KeptPlusDroppedIsEmittedWhateverHappensToTheDaemon
  TAILFIN_TEST_STOPPED_SECONDS=30)
tailfin_full_size(core_scenarios Survival.SigkillAtEachInstructionOfAnEventLeavesAllOfItOrNothing
  TAILFIN_TEST_INSTRUCTION_STRIDE=1)
