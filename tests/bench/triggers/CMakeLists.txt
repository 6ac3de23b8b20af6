tailfin_bench(triggers SOURCES triggers_bench.cpp LIBRARIES tailfin_proto_control
  DEPENDS tailfind tailfin_agent shop_programs)
